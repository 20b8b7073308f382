"""Random studies, and each model's scores by the plain loops of `reference.py`."""

import numpy as np
import pandas as pd
import reference

import bayescat as bc

LEVELS = ("low", "high")
GAZE_FEATURES = ["f0", "f1", "f2"]

# Every model and option. Each is run with every parameter set, the fixed and tied ones too.
CASES = {
    "rl bandit": (bc.RL, {}, "bandit"),
    "rl one-hot": (bc.RL, {}, "ids"),
    "rl few features": (bc.RL, {}, "few"),
    "rl many features": (bc.RL, {}, "many"),
    "feature-rl few": (bc.FeatureRL, {}, "few"),
    "feature-rl many": (bc.FeatureRL, {}, "many"),
    "wm one-hot": (bc.WM, {}, "ids"),
    "wm dot": (bc.WM, {}, "few"),
    "wm euclidean": (bc.WM, {"distance": "euclidean"}, "many"),
    "rlwm dot": (bc.RLWM, {}, "many"),
    "rlwm euclidean": (bc.RLWM, {"distance": "euclidean"}, "few"),
    "rlwm euclidean one-hot": (bc.RLWM, {"distance": "euclidean"}, "ids"),
    "set-size": (bc.SetSizeRLWM, {}, "ids"),
    "rlattn": (bc.RLAttn, {}, "gaze"),
    "rlattn generalize": (bc.RLAttn, {"generalize": True}, "gaze"),
}


def random_tables(kind, n_actions, seed, graded=False):
    """`read_trials` arguments for unequal blocks with misses, no feedback, and lost gaze."""
    rng = np.random.default_rng(seed)
    n_stimuli = {"bandit": 1, "ids": 5, "few": 24, "many": 12, "gaze": 12}[kind]
    rows = [
        (f"s{subject}", block, trial)
        for subject, n_blocks in enumerate([2, 1, 7])
        for block in range(n_blocks)
        for trial in range(rng.integers(15, 40) if subject < 2 else 1 + 3 * block)
    ]
    table, n = pd.DataFrame(rows, columns=["subject", "block", "trial"]), len(rows)
    rewards = rng.random(n) if graded else rng.integers(2, size=n)
    table["action"] = np.where(rng.random(n) < 0.1, np.nan, rng.integers(n_actions, size=n))
    table["reward"] = np.where(table["action"].isna() | (rng.random(n) < 0.1), np.nan, rewards)
    table["scored"] = (rng.random(n) > 0.1).astype(int)
    arguments = {"actions": list(range(n_actions)), "reward_range": (0, 1)}
    if kind != "bandit":
        table["stimulus"] = rng.integers(n_stimuli, size=n)
    if kind in ("few", "many"):
        widths = {"few": (3, 7), "many": (30, 50)}[kind]
        arguments["features"] = {
            level: pd.DataFrame(rng.normal(1, 2, (n_stimuli, width)))
            .add_prefix(level)
            .assign(stimulus=range(n_stimuli))
            for level, width in zip(LEVELS, widths, strict=True)
        }
    if kind == "gaze":
        table[GAZE_FEATURES] = np.column_stack(np.unravel_index(table["stimulus"], (2, 2, 3)))
        table["gaze_valid"] = (rng.random(n) > 0.15).astype(int)
        n_looks = rng.integers(5, size=n) * table["gaze_valid"].to_numpy()
        n_looks[np.flatnonzero(n_looks)[[3, 9, 12]]] = 49, 50, 52
        looks = table.loc[table.index.repeat(n_looks), ["subject", "block", "trial"]]
        looks["order"] = looks.groupby(level=0).cumcount()
        looks["feature"] = rng.choice(GAZE_FEATURES, len(looks))
        arguments |= {"features": GAZE_FEATURES, "fixations": looks}
    return {"source": table, **arguments}


def random_parameters(model, rng, at_ends=False):
    """A value of every parameter for one subject."""
    values = {}
    for name, parameter in model.parameters.items():
        low, high = parameter.link.range
        if parameter.is_shares:
            share = float(rng.integers(2) if at_ends else rng.random())
            values[name] = dict(zip(LEVELS, [share, 1 - share], strict=True))
        elif at_ends and rng.random() < 0.7:
            largest = 2000 if "temperature" in name else 30
            values[name] = float(rng.choice([max(low, -30), min(high, largest)]))
        else:
            values[name] = float(parameter.link.to_natural(rng.normal(parameter.centre)))
    return values


def reference_scores(model, tables, parameters):
    """A column for each part. `parameters` is a dict by subject."""
    table, n_actions = tables["source"], len(tables["actions"])
    scores = pd.DataFrame(np.nan, table.index, ["gaze", "choice"])
    options = {option: getattr(model, option) for option in model.options}
    for (subject, block), rows in table.groupby(["subject", "block"]):
        p = parameters[subject] | options
        actions = [None if np.isnan(a) else int(a) for a in rows["action"]]
        history = actions, [None if np.isnan(r) else r for r in rows["reward"]], n_actions
        if isinstance(model, bc.RLAttn):
            looks = tables["fixations"]
            looks = looks[(looks["subject"] == subject) & (looks["block"] == block)]
            fixations = [
                [int(f[1]) for f in looks["feature"][looks["trial"] == t]] if is_valid else None
                for t, is_valid in zip(rows["trial"], rows["gaze_valid"], strict=True)
            ]
            stimuli = rows[GAZE_FEATURES].to_numpy().tolist()
            scores.loc[rows.index] = np.transpose(
                reference.rlattn(stimuli, fixations, *history, **p)
            )
            continue
        if isinstance(model, bc.SetSizeRLWM):
            stimuli = rows["stimulus"].tolist()
            choice = reference.set_size_rlwm(stimuli, *history, len(set(stimuli)), **p)
        elif isinstance(model, bc.FeatureRL):
            p["level_share"] = list(p["level_share"].values())
            choice = reference.feature_rl(vectors(tables, rows), *history, **p)
        else:
            p = {"rl_weight": float(isinstance(model, bc.RL))} | p
            choice = reference.rlwm(np.hstack(vectors(tables, rows)), *history, **p)
        scores.loc[rows.index, "choice"] = choice
    return scores.where(table["scored"] == 1, axis=0)


def vectors(tables, rows):
    """The prepared features of some rows, level by level."""
    if "stimulus" not in rows:
        return [np.ones((len(rows), 1))]
    if "features" not in tables:
        return [np.eye(5)[rows["stimulus"]]]
    shown = np.unique(tables["source"]["stimulus"])
    raw = [level.set_index("stimulus").loc[shown] for level in tables["features"].values()]
    prepared = reference.prepare_features([level.to_numpy() for level in raw])
    return [level[np.searchsorted(shown, rows["stimulus"])] for level in prepared]
