"""Random studies for the library's models, and their scores by `reference_library.py`."""

from dataclasses import dataclass, field
from inspect import signature

import numpy as np
import pandas as pd
import reference_library

import bayescat as bc

N_STIMULI, N_FEATURES = 6, 3
SLOTS = ["first", "second", "third"]


@dataclass(frozen=True)
class Case:
    """A model with its options, its reference loop, and the kind of study that it is run on."""

    cls: type
    loop: str
    n_actions: int = 3
    n_offered: int = 0  # the most on a trial; 0 offers every action
    points: tuple = (0, 1)
    options: dict = field(default_factory=dict)
    columns: tuple = ()
    feedback: str = "reward"

    def model(self, **settings):
        return self.cls(**self.options, **settings)


GRADED, WITH_LOSSES = tuple(np.linspace(0, 1, 11)), (-1150, -70, 0, 50, 110)
SEEN, EUCLIDEAN, GAUSSIAN = ("features",), {"metric": "euclidean"}, {"similarity": "gaussian"}
CORNER = {"rule": "conjunctive", "features": ["f2", "f0"], "corner": 0}
CASES = {
    "q-learning": Case(bc.QLearning, "q_learning", points=GRADED),
    "q-learning options": Case(bc.QLearning, "q_learning", 5, 3, (-1, 1)),
    "q-learning forgone": Case(bc.QLearning, "q_learning", 2, 0, (-2, 1, 6), {}, ("forgone",)),
    "kalman": Case(bc.KalmanFilter, "kalman_filter", 4, 3, GRADED),
    "win-stay": Case(bc.WinStayLoseShift, "win_stay_lose_shift"),
    "win-stay options": Case(bc.WinStayLoseShift, "win_stay_lose_shift", 4, 3),
    "go/no-go": Case(bc.GoNoGo, "go_no_go", 2, points=(-1, 0, 1)),
    "go/no-go named": Case(bc.GoNoGo, "go_no_go", 2, points=WITH_LOSSES, options={"go": 0}),
    "pvl": Case(bc.PVL, "pvl", 4, 3, WITH_LOSSES),
    "orl": Case(bc.ORL, "orl", 4, 3, WITH_LOSSES),
    "two-step": Case(bc.TwoStep, "two_step", 2, columns=("stages",)),
    "gcm": Case(bc.GCM, "gcm", 3, 3, columns=SEEN),
    "gcm corrective": Case(bc.GCM, "gcm", options=EUCLIDEAN, columns=SEEN, feedback="corrective"),
    "prototype": Case(bc.Prototype, "prototype", 3, 3, options=GAUSSIAN, columns=SEEN),
    "prototype round": Case(bc.Prototype, "prototype", 2, 0, (0, 1), EUCLIDEAN | GAUSSIAN, SEEN),
    "alcove": Case(bc.ALCOVE, "alcove", 3, 3, columns=SEEN),
    "alcove corrective": Case(bc.ALCOVE, "alcove", columns=SEEN, feedback="corrective"),
    "conjunction": Case(bc.DecisionBound, "decision_bound", 2, options=CORNER, columns=SEEN),
    "line": Case(bc.DecisionBound, "decision_bound", 2, columns=SEEN),
    "guess": Case(bc.Guess, "guess", 4, 3),
    "dimensions": Case(bc.DimensionRL, "dimension_rl", 6, 3, GRADED, columns=("dimensions",)),
}


def random_study(case, seed=0, fewest_offered=1):
    """`read_trials` arguments for unequal episodes with misses, no feedback and unscored trials."""
    rng = np.random.default_rng(seed)
    lengths = {"a": [34, 21], "b": [28], "c": [1, 4, 7, 10, 13, 16, 19]}
    rows = [(s, b, t) for s, each in lengths.items() for b, k in enumerate(each) for t in range(k)]
    table, n = pd.DataFrame(rows, columns=["subject", "block", "trial"]), len(rows)

    def sometimes(values, among=True):
        return np.where(among & (rng.random(n) > 0.1), values, np.nan)

    arguments = {"actions": list(range(case.n_actions)), "feedback": case.feedback}
    arguments |= {"reset": ["block"], "reward_range": (min(case.points), max(case.points))}
    offers = rng.permuted(np.tile(np.arange(case.n_actions), (n, 1)), axis=1)
    size = np.full(n, case.n_actions)
    if case.n_offered:
        size = rng.integers(fewest_offered, case.n_offered + 1, n)
        arguments["options"] = SLOTS[: case.n_offered]
        for k, name in enumerate(arguments["options"]):
            table[name] = np.where(k < size, offers[:, k], np.nan)
    table["stimulus"] = rng.integers(N_STIMULI, size=n)
    table["action"] = sometimes(offers[range(n), rng.integers(size)])
    is_answered = table["action"].notna()
    table["scored"] = (rng.random(n) > 0.1).astype(int)
    if "stages" in case.columns:
        table["left"] = rng.integers(2, size=n)
        table["state"] = np.where(is_answered, rng.integers(2, size=n), np.nan)
        table["second_action"] = sometimes(rng.integers(2, size=n), is_answered)
        is_answered &= table["second_action"].notna()
    table["reward"] = sometimes(rng.choice(case.points, n), is_answered)
    if "forgone" in case.columns:
        table["forgone_reward"] = sometimes(rng.choice(case.points, n), table["reward"].notna())
    if case.feedback == "corrective":
        table["correct_action"] = offers[range(n), rng.integers(size)]
        table["reward"] = table["reward"] * 0 + (table["action"] == table["correct_action"])
    if "features" in case.columns:
        values = rng.normal(size=(N_STIMULI, N_FEATURES))
        values[1] = values[0]  # two stimuli that look alike
        features = pd.DataFrame(values).add_prefix("f").assign(stimulus=range(N_STIMULI))
        arguments |= {"features": features, "scale_features": False}
    if "dimensions" in case.columns:
        values = rng.choice(["p", "q", "r"], (case.n_actions, 2))
        described = pd.DataFrame(values, columns=["colour", "shape"])
        arguments["option_features"] = described.assign(option=range(case.n_actions))
    return {"source": table, **arguments}


def random_values(model, data, rng, at_ends=False):
    """A value of every parameter for one subject, the fixed and tied ones too."""
    values = {}
    for name, parameter in model.parameters.items():
        labels = parameter.labels(data)
        drawn = parameter.link.to_natural(rng.normal(parameter.centre, size=len(labels) or 1))
        if at_ends and not parameter.by and name != "unit" and rng.random() < 0.6:
            low, high = np.clip(parameter.link.range, -30, 2000 if "temperature" in name else 30)
            drawn = [rng.choice([0.01 if name.endswith("_sd") else low, high])]
        values[name] = dict(zip(labels, drawn, strict=True)) if labels else float(drawn[0])
    if isinstance(model, bc.DecisionBound):  # each rule's loop has only one of the two
        values["offset" if model.rule == "linear" else "intercept"] = 0.0
    return values


def listed(column, kind=int):
    return [None if pd.isna(x) else kind(x) for x in column]


def loop_arguments(study, rows):
    """Every form in which a reference loop may ask for these rows."""
    low, high = study["reward_range"]
    given = {
        "stimuli": listed(rows["stimulus"]),
        "n_actions": len(study["actions"]),
        "points": listed(rows["reward"], float),
    }
    for name in {"reward", "forgone_reward"} & set(rows):
        given[f"{name}s"] = listed((rows[name] - low) / (high - low), float)
    names = {"action": "actions", "state": "states", "second_action": "second_actions"}
    names |= {"left": "left", "correct_action": "taught"}
    given |= {argument: listed(rows[name]) for name, argument in names.items() if name in rows}
    if "options" in study:
        given["offered"] = [listed(x[~np.isnan(x)]) for x in rows[study["options"]].to_numpy()]
    if "features" in study:
        given["features"] = study["features"].filter(like="f").to_numpy()[rows["stimulus"]]
    if "option_features" in study:
        given["option_features"] = study["option_features"].drop(columns="option").to_numpy()
    return given


def run_loop(loop, **arguments):
    """A reference loop, given those of the arguments that it takes."""
    function = getattr(reference_library, loop)
    plain = {k: list(x.values()) if isinstance(x, dict) else x for k, x in arguments.items()}
    return function(**{k: x for k, x in plain.items() if k in signature(function).parameters})


def reference_scores(case, study, values):
    """A column for each part. `values` is a dict by subject."""
    table, parts = study["source"], []
    for (subject, _), rows in table.groupby(["subject", "block"]):
        given = case.options | loop_arguments(study, rows) | values[subject]
        if "features" in case.options:
            given["features"] = given["features"][:, [int(x[1]) for x in case.options["features"]]]
        scores = run_loop(case.loop, **given)
        parts.append(pd.DataFrame(np.atleast_2d(scores).T, rows.index))
    scores = pd.concat(parts).rename(columns={0: "choice", 1: "second_choice"})
    return scores.where(table["scored"] == 1, axis=0)
