"""How a trial with eye movements becomes steps: its fixations, "decide", and a category."""

from collections.abc import Callable
from dataclasses import dataclass
from math import prod

import numpy as np
import pandas as pd
import pytensor.tensor as pt

from bayescat.data import Trials
from bayescat.engine import Sequences, Tensor
from bayescat.errors import InputError
from bayescat.modelling.steps import Observation
from bayescat.modelling.stimulus import BlockStimuli, OfTrial

MOVE, CATEGORY = 0, 1
FORCED_DECISION_AFTER = 50
MOST_FEATURES, MOST_VALUES = 16, 12
_IMPOSSIBLE = -1e300


@dataclass(frozen=True)
class Knowledge:
    """Numbers the knowledge states: each feature is a digit, which is 0 while it is unknown."""

    names: tuple[str, ...]
    revealed: np.ndarray  # (stimulus, feature): what a look adds to the number
    n_states: int

    @classmethod
    def of(cls, data: Trials) -> Knowledge:
        if data.features is None:
            raise InputError(
                "RLAttn needs the stimuli's features. Pass features=['f1', 'f2', ...] to "
                "read_trials, naming the columns of the trial table."
            )
        names, values = data.features.all_names, np.hstack(list(data.features.levels.values()))
        if len(names) > MOST_FEATURES:
            raise InputError(
                f"RLAttn takes up to {MOST_FEATURES} features that can be looked at, and these "
                f"trials have {len(names):,}. Pass only those to read_trials."
            )
        digits = np.column_stack([np.unique(v, return_inverse=True)[1] + 1 for v in values.T])
        bases = [int(most) + 1 for most in digits.max(axis=0)]
        if max(bases) - 1 > MOST_VALUES:
            raise InputError(
                f"RLAttn needs discrete features, with up to {MOST_VALUES} values each, but "
                f"{names[np.argmax(bases)]!r} has {max(bases) - 1}. Bin it, or use RL."
            )
        return cls(names, digits * np.cumprod([1, *bases[:-1]]), prod(bases))


class GazeObservation(Observation):
    """What RLAttn knows on a step.

    Its options are the features and then "decide" or, while `is_choosing`, the categories.
    """

    def __init__(
        self,
        data: Trials,
        sequences: Sequences,
        of_trial: OfTrial,
        *,
        n_states: int,
        knowledge: Tensor,
        after: Callable[[Tensor], Tensor],
        phase: Tensor,
        seen: Tensor,  # bit f is set once feature f is known
        last_look: Tensor,
    ) -> None:
        super().__init__(data, sequences, of_trial)
        self.feature_names = data.features.all_names if data.features else ()
        self.decide = len(self.feature_names)
        self.n_options = max(self.decide + 1, self.n_actions)
        self.n_states, self.knowledge, self.after = n_states, knowledge.astype("int64"), after
        self.phase, self.is_choosing = phase.astype("int64"), phase > MOVE
        self._options = np.arange(self.n_options)
        bits = 2 ** np.minimum(self._options, self.decide)
        self.unknown = (self._options < self.decide) * (1 - seen.astype("int64") // bits % 2)
        self.just_seen = pt.eq(self._options, last_look)
        self._is_lost = (seen > 0) & (last_look < 0)  # only lost gaze starts out knowing features

    def restrict(self, logits: Tensor) -> Tensor:
        """Rule out the options that this phase does not have."""
        is_move, is_category = self._options <= self.decide, self._options < self.n_actions
        return pt.switch(pt.switch(self.is_choosing, is_category, is_move), logits, _IMPOSSIBLE)

    def record_policy(self, log_probabilities: Tensor) -> None:
        probabilities = pt.exp(log_probabilities)
        with self.recording_only_if(self.is_choosing):
            self.record("probability", probabilities[: self.n_actions])
        with self.recording_only_if(~self.is_choosing & ~self._is_lost):
            self.record("gaze_probability", probabilities, [*self.feature_names, "decide"])


class GazeSteps:
    """The steps that the observed fixations and choices spell out. See `TrialSteps`."""

    def __init__(self, data: Trials) -> None:
        timeline, numbering = data.timeline, Knowledge.of(data)
        if data.fixations is None and "gaze_valid" not in data.frame:
            raise InputError(
                "RLAttn scores eye movements, and these trials have none. Pass fixations=... to "
                "read_trials; to score choices alone, add a column gaze_valid of 0."
            )
        n_features, n_looks = len(numbering.names), np.diff(timeline.look_starts)
        n_steps = n_looks + 2 * (timeline.action >= 0)
        firsts = np.append(0, np.cumsum(n_steps))
        self.trial = trial = np.repeat(np.arange(len(timeline)), n_steps)
        past_looks = np.arange(len(trial)) - firsts[trial] - n_looks[trial]
        is_look, is_choice = past_looks < 0, past_looks == 1
        action = np.where(is_choice, timeline.action[trial], n_features)
        action[is_look] = timeline.looks

        is_lost = ~timeline.gaze_valid[trial]
        before, after, seen = (np.zeros(len(trial), np.int64) for _ in range(3))
        for feature in range(n_features):
            is_this = is_look & (action == feature)
            earlier = np.cumsum(is_this) - is_this
            is_known = (earlier > earlier[firsts[trial]]) | is_lost
            revealed = numbering.revealed[timeline.stimulus[trial], feature]
            before += is_known * revealed
            after += (is_known | is_this) * revealed
            seen += is_known << feature
        follows_look = np.roll(is_look, 1) & (np.arange(len(trial)) > firsts[trial])

        # Tables get a row only for the states that a block visited.
        starts = firsts[timeline.starts]
        block = timeline.block[trial]
        visited = BlockStimuli.among(np.tile(block, 2), pd.factorize(np.append(before, after))[0])
        self.sequences = sequences = Sequences(starts, action)
        following = sequences.index(visited.local[len(trial) :])
        self.observation = GazeObservation(
            data,
            sequences,
            lambda by_trial: sequences.column(by_trial[trial]),
            n_states=max(32, 1 << (visited.most - 1).bit_length()),  # rounded, to share kernels
            knowledge=sequences.column(visited.local[: len(trial)]),
            after=lambda _: following,
            phase=sequences.column(is_choice),
            seen=sequences.column(seen),
            last_look=sequences.column(np.where(follows_look, np.roll(action, 1), -1)),
        )
        self.reward = np.where(is_choice, np.nan_to_num(timeline.reward, nan=-1)[trial], -1)
        self.scored = {"gaze": timeline.scored & timeline.gaze_valid, "choice": timeline.scored}
        is_forced = (past_looks == 0) & (n_looks[trial] >= FORCED_DECISION_AFTER)
        self.counted = {
            "gaze": self.scored["gaze"][trial] & ~is_choice & ~is_forced,
            "choice": timeline.scored[trial] & is_choice,
        }
