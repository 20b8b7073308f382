"""Whole simulated sequences occur as often as the plain-loop reference says that they should."""

from collections import Counter
from itertools import product

import numpy as np
import pandas as pd
import pytest
import reference
from scipy.stats import chisquare

import bayescat as bc
from bayescat.simulation import simulator

pytestmark = pytest.mark.filterwarnings("error::bayescat.SlowModelWarning")

N = 20_000
LEVEL = 1e-4
# Trial 3 is missed, and trial 4 has no feedback.
STIMULI, CORRECT = [0, 1, 2, 0, 1, 0], [0, 1, 2, 0, 1, 0]
MISSED, UNTOLD = 2, 3
LEVELS = {
    "low": np.array([[1.0, 0.2], [0.3, 1.0], [0.4, -0.9]]),
    "high": np.array([[0.5, 1.0, 0.0], [0.9, -0.4, 0.3], [-1.0, 0.1, 0.2]]),
}
PREPARED = [level[STIMULI] for level in reference.prepare_features(list(LEVELS.values()))]
RL = {"learning_rate": 0.6, "inverse_temperature": 6.0, "lapse": 0.1, "initial_value": 0.4}
WM = {"inverse_temperature": 5.0, "decay": 0.3, "lapse": 0.1, "loss_weight": 0.6}
RLWM = RL | WM | {"rl_weight": 0.35, "wm_inverse_temperature": 8.0}
SET_SIZE = {
    "learning_rate": 0.3,
    "wm_weight": 0.8,
    "decay": 0.25,
    "capacity": 2.2,
    "lapse": 0.1,
    "stickiness": 0.1,
    "loss_bias": 0.6,
    "inverse_temperature": 5.0,
}


def over_features(**parameters):
    return lambda *trials: reference.rlwm(np.hstack(PREPARED), *trials, 3, **parameters)


CASES = {
    "RL": (bc.RL(), RL, over_features(rl_weight=1, **RL)),
    "WM": (bc.WM(), WM, over_features(rl_weight=0, **WM)),
    "euclidean": (
        bc.WM(distance="euclidean"),
        WM,
        over_features(rl_weight=0, distance="euclidean", **WM),
    ),
    "RLWM": (bc.RLWM(), RLWM, over_features(**RLWM)),
    "FeatureRL": (
        bc.FeatureRL(),
        RL | {"level_share": {"low": 0.85, "high": 0.15}},
        lambda *trials: reference.feature_rl(PREPARED, *trials, 3, level_share=[0.85, 0.15], **RL),
    ),
    "SetSizeRLWM": (
        bc.SetSizeRLWM(),
        SET_SIZE,
        lambda *trials: reference.set_size_rlwm(STIMULI, *trials, 3, 3, **SET_SIZE),
    ),
}


def agreement(counts, probabilities):
    """The chi-square test's p, with rare and unlisted sequences pooled."""
    n = sum(counts.values())
    common = [sequence for sequence, p in probabilities.items() if n * p >= 15]
    assert len(common) > 20
    observed, expected = [counts[s] for s in common], [n * probabilities[s] for s in common]
    if n - sum(expected) > 1e-6:
        observed, expected = [*observed, n - sum(observed)], [*expected, n - sum(expected)]
    return chisquare(observed, expected).pvalue


def short_design():
    table = pd.DataFrame({"subject": "a", "stimulus": STIMULI, "correct_action": CORRECT})
    table = table.assign(action=table["correct_action"].mask(table.index == MISSED), reward=1.0)
    table.loc[UNTOLD, "reward"] = np.nan
    features = {
        level: pd.DataFrame(values).add_prefix(level).assign(stimulus=range(3))
        for level, values in LEVELS.items()
    }
    return bc.read_trials(table, features=features, actions=[0, 1, 2], reward_range=(0, 1))


def action_probabilities(log_likelihood):
    probabilities = {}
    for answers in product(range(3), repeat=len(STIMULI) - 1):
        actions = [*answers[:MISSED], None, *answers[MISSED:]]
        rewards = [float(action == key) for action, key in zip(actions, CORRECT, strict=True)]
        rewards[UNTOLD] = None
        probabilities[answers] = np.exp(np.nansum(log_likelihood(actions, rewards)))
    assert sum(probabilities.values()) == pytest.approx(1)
    return probabilities


def action_counts(model, parameters):
    data = bc.simulate(model, short_design(), parameters, n_subjects=N, seed=1)
    actions = data.frame["action"].to_numpy().reshape(N, -1)
    assert np.isnan(actions[:, MISSED]).all()
    return Counter(map(tuple, np.delete(actions, MISSED, axis=1).astype(int).tolist()))


@pytest.mark.parametrize("case", CASES)
def test_action_sequences_match_the_reference(case):
    model, parameters, log_likelihood = CASES[case]
    assert agreement(action_counts(model, parameters), action_probabilities(log_likelihood)) > LEVEL


def test_the_comparison_notices_a_slightly_wrong_simulator():
    model, parameters, log_likelihood = CASES["RLWM"]
    counts = action_counts(model, parameters | {"decay": 0.36})
    assert agreement(counts, action_probabilities(log_likelihood)) < LEVEL


def test_a_bandit_pays_by_chance_and_reverses():
    task = bc.tasks.BanditTask((0.8, 0.3), n_trials=4, reversals=[2])
    frame = bc.simulate(bc.RL(), task, RL, n_subjects=N, seed=1).frame
    trials = np.stack([frame["action"] - 1, frame["reward"]], axis=1).astype(int)
    counts = Counter(map(tuple, trials.reshape(N, -1).tolist()))
    probabilities = {}
    for sequence in product((0, 1), repeat=8):
        actions, rewards = sequence[::2], np.array(sequence[1::2])
        pays = np.array([[0.8, 0.3]] * 2 + [[0.3, 0.8]] * 2)[range(4), actions]
        chosen = reference.rlwm(np.ones((4, 1)), actions, rewards, 2, rl_weight=1, **RL)
        probabilities[sequence] = np.exp(chosen.sum()) * np.where(rewards, pays, 1 - pays).prod()
    assert agreement(counts, probabilities) > LEVEL


ATTENTION = {
    "learning_rate": 0.6,
    "reward": 2.5,
    "access_cost": 0.9,
    "novelty_bias": 0.4,
    "refixation_penalty": 1.2,
}
GAZE_STIMULI = [(0, 1), (1, 1), (0, 0), (0, 1)]


@pytest.mark.parametrize(("generalize", "n_actions"), [(False, 4), (True, 2)])
def test_fixations_and_choices_match_the_reference(generalize, n_actions):
    """Trial 2 lost its gaze, and trial 3 was missed after two looks, which are not copied."""
    keys = [0, 1, 0, 0]
    table = pd.DataFrame(GAZE_STIMULI, columns=["f0", "f1"]).assign(
        subject="a", action=[0, 1, None, 0], reward=1, correct_action=keys, gaze_valid=[1, 0, 1, 1]
    )
    looks = pd.DataFrame({"subject": "a", "trial": 3, "feature": ["f1", "f0"]})
    design = bc.read_trials(
        table, features=["f0", "f1"], fixations=looks, actions=list(range(n_actions))
    )
    data = bc.simulate(bc.RLAttn(generalize=generalize), design, ATTENTION, n_subjects=N, seed=1)

    fixations = [[[] for _ in keys] for _ in range(N)]
    for subject, trial, feature in data.fixations[["subject", "trial", "feature"]].to_numpy():
        fixations[int(subject) - 1][trial - 1].append(int(feature[1]))
    assert all(looked[1:3] == [[], []] for looked in fixations)
    actions = data.frame["action"].fillna(-1).to_numpy(int).reshape(N, -1).tolist()
    counts = Counter(
        (tuple(map(tuple, looked)), tuple(chosen))
        for looked, chosen in zip(fixations, actions, strict=True)
    )

    def probability(looked, chosen):
        parts = reference.rlattn(
            GAZE_STIMULI,
            [looked[0], None, *looked[2:]],
            [None if action < 0 else action for action in chosen],
            np.equal(chosen, keys).astype(float),
            n_actions,
            generalize=generalize,
            **ATTENTION,
        )
        return np.exp(np.nansum(parts))

    # There is no end to the sequences. Any that is too rare here to be scored joins the pool.
    probabilities = {sequence: probability(*sequence) for sequence, n in counts.items() if n >= 4}
    assert agreement(counts, probabilities) > LEVEL


@pytest.mark.parametrize("generalize", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_long_runs_with_forced_decisions_have_no_pull_on_the_likelihood(generalize):
    """At the generating values, the expected slope of the log-likelihood is 0."""
    model, task = bc.RLAttn(generalize=generalize), bc.tasks.GazeTask(n_trials=80)
    truth = ATTENTION | {"learning_rate": 0.3, "reward": 10.0, "access_cost": 0.1}
    data = bc.simulate(model, task, truth, n_subjects=400, seed=1)
    assert data.frame["forced_decision"].sum() > 50
    at_truth = bc.log_likelihood(model, data, truth)
    for name in ("learning_rate", "refixation_penalty"):
        change = bc.log_likelihood(model, data, truth | {name: truth[name] + 1e-6}) - at_truth
        slopes = change.groupby(data.frame["subject"]).sum()
        assert abs(slopes.mean()) < 4 * slopes.sem()


def test_the_first_budget_of_steps_does_not_change_a_run(monkeypatch):
    runs = []
    for budget in (1, 60):
        monkeypatch.setattr(simulator, "_FIRST_STEPS_A_TRIAL", budget)
        runs.append(bc.simulate(bc.RLAttn(), bc.tasks.GazeTask(), ATTENTION, n_subjects=1, seed=1))
    assert runs[0].fingerprint() == runs[1].fingerprint()


def test_a_learner_who_will_not_decide_is_forced_after_50_fixations():
    restless = ATTENTION | {"refixation_penalty": -40, "novelty_bias": 30, "access_cost": 0}
    data = bc.simulate(bc.RLAttn(), bc.tasks.GazeTask(n_trials=3), restless, n_subjects=2, seed=1)
    assert data.fixations.groupby(["subject", "trial"]).size().tolist() == [50] * 6
    assert data.frame["forced_decision"].all()
    assert data.frame["action"].notna().all()
    assert "on 6 trials" in data.describe()
