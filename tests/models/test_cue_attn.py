"""CueAttn against a plain loop of its equations."""

from collections import defaultdict
from itertools import combinations, product

import numpy as np
import pytest
from cases import GAZE_FEATURES, random_tables
from scipy.special import log_softmax

import bayescat as bc

pytestmark = pytest.mark.filterwarnings("error::bayescat.SlowModelWarning")

N_VALUES, N_CATEGORIES, DECIDE = (2, 2, 3), 3, 3


def loop(rows, looks, p):
    """Each trial's log-likelihood in one episode, with cues of up to two features."""
    cues = [
        frozenset(zip(features, values, strict=True))
        for size in (1, 2)
        for features in combinations(range(3), size)
        for values in product(*(range(N_VALUES[f]) for f in features))
    ]
    salience = {cue: p["configural"] ** (len(cue) - 1) for cue in cues}
    w = {cue: np.zeros(N_CATEGORIES) for cue in cues}
    Q, V, success = defaultdict(lambda: np.zeros(4)), defaultdict(float), 0.0

    def evidence(known):
        return sum((salience[c] * w[c] for c in cues if c <= known), np.zeros(N_CATEGORIES))

    def move_policy(known, last):
        logits, seen = Q[known].copy(), dict(known)
        logits[DECIDE] += p["confidence"] * np.ptp(evidence(known)) / 2
        for f in {0, 1, 2} - set(seen):
            logits[f] += p["novelty_bias"]
            for cue in (cue for cue in cues if f in dict(cue)):
                chance = np.prod([seen[g] == v if g in seen else 1 / N_VALUES[g] for g, v in cue])
                logits[f] += p["relevance"] * salience[cue] * np.ptp(w[cue]) / 2 * chance
        return log_softmax(logits - p["refixation_penalty"] * (np.arange(4) == last))

    for row in rows.itertuples():
        x = [getattr(row, name) for name in GAZE_FEATURES]
        known, last, score = frozenset(() if row.gaze_valid else enumerate(x)), None, 0.0
        own = [int(name[1]) for name in looks["feature"][looks["trial"] == row.trial]]
        for f in own:
            score += move_policy(known, last)[f]
            after = known | {(f, x[f])}
            change = p["learning_rate"] * (V[after] - p["access_cost"] - V[known])
            Q[known][f] += change
            V[known] += change
            known, last = after, f
        if np.isnan(row.action):
            yield np.nan
            continue
        if row.gaze_valid and len(own) < 50:
            score += move_policy(known, last)[DECIDE]
        action, before = int(row.action), evidence(known)
        score += log_softmax(p["decisiveness"] * (1 + p["momentum"] * success) * before / 2)[action]
        yield score if row.scored else np.nan
        if np.isnan(row.reward):
            continue
        change = p["learning_rate"] * (p["reward"] * (2 * row.reward - 1) - V[known])
        Q[known][DECIDE] += change
        V[known] += change
        is_taken = np.arange(N_CATEGORIES) == action
        error = 2 * is_taken - 1 - before if row.reward else is_taken * (-1 - before)
        gate = {c: salience[c] * (1 + p["gating"] * np.ptp(w[c]) / 2) for c in cues if c <= known}
        for cue in gate:
            w[cue] = w[cue] + p["cue_rate"] * error * gate[cue] / sum(
                gate[c] * salience[c] for c in gate
            )
        success = success + (1 - success) / 8 if row.reward else 0.0


def test_each_trial_scores_as_in_the_loop():
    tables, rng = random_tables("gaze", N_CATEGORIES, seed=0), np.random.default_rng(0)
    model, data = bc.CueAttn(largest_cue=2), bc.read_trials(**tables, feedback="reward")
    p = {k: float(x.link.to_natural(rng.normal(x.centre))) for k, x in model.parameters.items()}
    found, looks = bc.log_likelihood(model, data, p), tables["fixations"]
    for (subject, block), rows in tables["source"].groupby(["subject", "block"]):
        own = looks[(looks["subject"] == subject) & (looks["block"] == block)]
        np.testing.assert_allclose(found[rows.index], [*loop(rows, own, p)], rtol=0, atol=1e-9)
