"""The fits and studies that are kept in a folder for each format. All learners are simulated.

To add a format, install the commit that introduced it and run ``python recipes.py FOLDER`` here.
That writes the files, and beside them the answers which that commit gave.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pytensor.tensor as pt

import bayescat as bc
from bayescat.cli import main

SAMPLING = {"draws": 20, "tune": 100, "chains": 2, "seed": 1, "progress": False}
GROUPS = {"groups": ["control", "patient"]}
BANDIT = bc.tasks.BanditTask(n_trials=30, reversals=1, **GROUPS)
COMMAND = "fit {0}/trials.csv --models rl --set lapse=0 --draws 20 --chains 2 --seed 1 --out {0}"


class TwoRates(bc.Model):
    parameters = {
        "gain_rate": bc.Parameter("logit", centre=-1),
        "loss_rate": bc.Parameter("logit", centre=-1),
        "inverse_temperature": bc.Parameter("log", centre=2),
    }

    def initial_state(self, observation, p):
        return {"Q": pt.zeros(observation.n_actions)}

    def policy(self, state, observation, p):
        return bc.softmax_policy(p.inverse_temperature * state.Q)

    def update(self, state, observation, action, reward, p):
        error = reward - state.Q[action]
        return {"Q": state.Q[action].inc(pt.switch(error > 0, p.gain_rate, p.loss_rate) * error)}


def simulated(model, task):
    return bc.simulate(model, task, "prior", n_subjects=4, seed=1)


def bandit_table():
    frame = simulated(bc.RL(), BANDIT).frame
    frame.attrs = {}
    return frame[["subject", "trial", "action", "reward", "group", "reversals", "simulated"]]


def models_and_trials():
    table = bandit_table()
    bandit = bc.read_trials(table)
    points = bc.read_trials(table.assign(reward=2 * table["reward"] - 1))
    scenes = bc.tasks.SceneTask(n_trials=6, n_features=4, **GROUPS)
    scenes = simulated(bc.RLWM(), scenes)
    sets = simulated(bc.SetSizeRLWM(), bc.tasks.SetSizeTask((2, 4), n_repetitions=4, **GROUPS))
    gaze = simulated(bc.RLAttn(), bc.tasks.GazeTask(n_trials=24, **GROUPS))
    ages = bc.read_trials(table.assign(age=20.5 + table["subject"].astype(int) % 3))
    formula = bc.free("~ group * reversals + age", prior=(0, 1), bounds=(0.1, 0.9), sd="~ group")
    yield "rl", bc.RL(learning_rate="~ group"), points
    yield "feature-rl", bc.FeatureRL(learning_rate="~ group"), scenes
    yield "wm", bc.WM(decay="~ group", distance="euclidean"), scenes
    yield "rlwm", bc.RLWM(rl_weight="~ group"), scenes
    yield "set-size-rlwm", bc.SetSizeRLWM(wm_weight="~ group"), sets
    yield "rlattn", bc.RLAttn(access_cost="~ group"), gaze
    yield "own-model", TwoRates(gain_rate="~ group"), bandit
    yield "formula", bc.RL(learning_rate=formula, lapse=0), ages
    yield "correlated", bc.RL(learning_rate="~ group", lapse=0, correlated=True), bandit


def answers(fit):
    parameter = next(name for name, x in fit.model.free.items() if "group" in x.formula)
    tables = {
        "summary": fit.summary(),
        "subjects": fit.subjects()[["mean"]],
        "contrast": fit.contrast(parameter, "group")[["mean", "lower", "upper"]],
        "probabilities": fit.latents().filter(regex="^(gaze_)?probability").iloc[::7],
        "correlations": fit.correlations() if fit.model.correlated else [],
        "loo": [bc.loo(fit).elpd, bc.loo(fit).se],
    }
    return {name: np.asarray(table, float).ravel().tolist() for name, table in tables.items()}


def session_answers(fit):
    tables = {
        "spreads": fit.spreads()[["mean"]],
        "subjects": fit.subjects("session")[["mean"]],
        "reliability": fit.reliability("learning_rate")[["mean", "lower", "upper"]],
        "loo": [bc.loo(fit).elpd],
    }
    return {name: np.asarray(table, float).ravel().tolist() for name, table in tables.items()}


def write_three_sessions(folder):
    """Format 1 coded correlated effects of three levels by contrasts that shared a spread.

    Only that format's folder has this fit.
    """
    model = bc.RL(learning_rate="~ session", inverse_temperature=5, lapse=0, correlated=True)
    fit = bc.fit(
        model, simulated(model, bc.tasks.BanditTask(n_trials=15, sessions=[*"abc"])), **SAMPLING
    )
    fit.save(folder / "three-sessions.nc")
    (folder / "three-sessions.json").write_text(json.dumps(session_answers(fit)))


def run_study(name, out, n_studies=2):
    options = {"n_subjects": 4, "n_studies": n_studies, "out": out, **SAMPLING}
    model = bc.RL(learning_rate="~ group", lapse=0)
    if name == "recovery":
        rates = bc.Population({"control": 0.5, "patient": 0.2}, 0.5, by="group")
        return bc.recover(model, BANDIT, {"learning_rate": rates}, **options)
    if name == "calibration":
        return bc.calibrate(model, BANDIT, **options)
    return bc.recover_models([model, TwoRates(gain_rate="~ group")], BANDIT, **options)


def study_answers(study):
    tables = {"summary": study.summary(), "fits": study.fits[["r_hat", "ess_bulk", "draws"]]}
    return {name: np.asarray(table, float).ravel().tolist() for name, table in tables.items()}


def write(folder):
    (folder / "command").mkdir(parents=True)
    expected = {}
    for name, model, data in list(models_and_trials()):
        fit = bc.fit(model, data, log_likelihood=name == "rl", **SAMPLING)
        fit.save(folder / f"{name}.nc")
        expected[name] = answers(fit)
    for name in "recovery", "calibration", "model-recovery":
        expected[name] = study_answers(run_study(name, folder / name))
    bandit_table().to_csv(folder / "command" / "trials.csv", index=False)
    main(COMMAND.format(folder / "command").split())
    (folder / "answers.json").write_text(json.dumps(expected))


if __name__ == "__main__":
    write(Path(sys.argv[1]))
