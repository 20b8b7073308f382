"""Looking at the features that have predicted the category. It is our extension of RLAttn."""

from itertools import combinations, product
from typing import Any

import numpy as np
import pytensor.tensor as pt

from bayescat.data import Trials
from bayescat.engine import Tensor
from bayescat.errors import check_whole
from bayescat.modelling.model import Changes, State, Values
from bayescat.modelling.parameters import Parameter
from bayescat.models.categories.needs import require_features, require_known_feedback
from bayescat.models.gaze.knowledge import MOVE, GazeObservation
from bayescat.models.gaze.rlattn import RLAttn

MOST_CUES = 130  # unless largest_cue asks for more; 8 binary features have 128 of up to two


class CueAttn(RLAttn):
    """RLAttn's moves, with categories learned from cues: sets of feature values that are known.

    Cues share what they learn across knowledge states, so a feature that never matters stops
    drawing looks.

    Parameters
    ----------
    largest_cue
        The most features in a cue; by default as many as give at most 130 cues.
    """

    equations = """
        a cue j is a set of feature values, and is active when all of them are known
        salience[j] = configural ^ (size of j - 1);  spread(x) = (max_c x[c] - min_c x[c]) / 2
        evidence[c] = sum over active cues of salience[j] * w[j, c]
        p(category) = softmax(decisiveness * (1 + momentum * S) * evidence / 2)
        p(move) = softmax(Q[k] + novelty_bias * [feature unknown]
            - refixation_penalty * [feature just fixated] + confidence * spread(evidence) * [decide]
            + relevance * [feature unknown]
              * sum over cues that hold the feature of salience[j] * spread(w[j]) * chance[j])
        chance[j] is 0 if j conflicts with what is known, and else that of its unknown values
        gate[j] = salience[j] * (1 + gating * spread(w[j])) for active cues, and else 0
        w[j, c] += cue_rate * (y[c] - evidence[c]) * gate[j] / sum_i (gate[i] * salience[i])
            where y is 1 for the taught category, and -1 for each that is known to be wrong
        S += (1 - S) / 8 after a reward, and S = 0 after an error
        Q and V learn as in RLAttn
    """
    parameters = RLAttn.parameters | {
        "learning_rate": Parameter("logit", centre=-3),
        "cue_rate": Parameter("logit", centre=-0.5),
        "configural": Parameter("log", centre=-0.2),
        "decisiveness": Parameter("log", centre=0.7),
        "relevance": Parameter("log", centre=1.3),
        "confidence": Parameter("log", centre=1),
        "gating": Parameter("log", centre=1),
        "momentum": Parameter("log", centre=1),
    }
    options = {"largest_cue": ()}
    largest_cue: int | None
    generalize = False

    def check(self, data: Trials) -> None:
        super().check(data)
        require_features(self.name, data)
        require_known_feedback(self.name, data)
        if self.largest_cue is not None:
            check_whole("largest_cue", self.largest_cue)

    def cues(self, data: Trials) -> tuple[np.ndarray, list[dict[int, int]]]:
        """Each stimulus's values, numbered by feature; and each cue as a dict of those."""
        raw = np.hstack([*require_features(self.name, data).levels.values()])
        values = np.column_stack([np.unique(x, return_inverse=True)[1] for x in raw.T])
        cues: list[dict[int, int]] = []
        for size in range(1, (self.largest_cue or values.shape[1]) + 1):
            more = [
                dict(zip(features, held, strict=True))
                for features in combinations(range(values.shape[1]), size)
                for held in product(*(range(values[:, f].max() + 1) for f in features))
            ]
            if cues and self.largest_cue is None and len(cues + more) > MOST_CUES:
                break
            cues += more
        return values, cues

    def initial_state(self, observation: GazeObservation, p: Values) -> Changes:
        w = pt.zeros((len(self.cues(observation.data)[1]), observation.n_actions))
        return super().initial_state(observation, p) | {"w": w, "S": 0.0}

    def perceive(self, observation: GazeObservation, p: Values) -> tuple[Any, ...]:
        """For each cue: its salience, whether it is active, its chance, and its features."""
        data, unknown = observation.data, observation.unknown
        values, cues = self.cues(data)
        shown = [observation.of_trial(x[data.timeline.stimulus]) for x in values.T]
        belief = {
            (f, v): pt.switch(unknown[f], np.float64(1 / n), pt.eq(shown[f], v))
            for f, n in enumerate(values.max(axis=0) + 1)
            for v in range(n)
        }
        chance = pt.stack([pt.mul(*(belief[x] for x in cue.items())) for cue in cues])
        holds = np.array([[f in cue for f in range(observation.n_options)] for cue in cues])
        is_active = chance * pt.eq((holds * unknown).sum(axis=1), 0)
        salience = pt.stack([p.configural ** (len(cue) - 1) for cue in cues])
        return salience, is_active, chance, holds

    def policy(self, state: State, observation: GazeObservation, p: Values) -> Tensor:
        salience, is_active, chance, holds = self.perceive(observation, p)
        evidence = (salience * is_active) @ state.w
        pull = ((salience * spread(state.w) * chance)[:, None] * holds).sum(axis=0)
        moves = (
            state.preferences[observation.knowledge, MOVE]
            + (p.novelty_bias + p.relevance * pull) * observation.unknown
            - p.refixation_penalty * observation.just_seen
            + p.confidence * spread(evidence) * (np.arange(len(holds.T)) == observation.decide)
        )
        logits = p.decisiveness * (1 + p.momentum * state.S) * evidence / 2
        categories = pt.zeros(observation.n_options)[: observation.n_actions].set(logits)
        observation.record("attention", pull, observation.feature_names)
        with observation.recording_only_if(observation.is_choosing):
            observation.record("evidence", evidence)
        logits = observation.restrict(pt.switch(observation.is_choosing, categories, moves))
        return pt.special.log_softmax(logits, axis=-1)

    def update(
        self, state: State, observation: GazeObservation, action: Tensor, reward: Tensor, p: Values
    ) -> Changes:
        salience, is_active, _, _ = self.perceive(observation, p)
        category, taught = pt.arange(observation.n_actions), observation.taught
        is_judged = (taught >= 0) | pt.eq(category, action)
        error = is_judged * (2 * pt.eq(category, taught) - 1 - (salience * is_active) @ state.w)
        gate = is_active * salience * (1 + p.gating * spread(state.w))
        total = gate @ salience
        share = gate / pt.switch(total > 0, total, 1.0)
        return super().update(state, observation, action, reward, p) | {
            "w": state.w + p.cue_rate * share[:, None] * error,
            "S": reward * (state.S + (1 - state.S) / 8),
        }


def spread(x: Tensor) -> Tensor:
    """Half the range over the categories: with two, how strongly either is favoured."""
    return (x.max(axis=-1) - x.min(axis=-1)) / 2
