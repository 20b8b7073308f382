from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bayescat as bc
from bayescat.fits.settings import Settings
from bayescat.hierarchy import Draws

SUBJECTS = ["<b>x</b>", "$a_1$", "=1+1", "../x", "_s\x01", "被験者" + "9" * 60]
GROUPS = ["$a_1$", "<b>x</b>"]


@pytest.fixture(scope="session")
def table():
    """Simulated learners whose ids and groups would be markup, mathematics or formulas."""
    truth = {"learning_rate": 0.4, "inverse_temperature": 6, "lapse": 0.05}
    task = bc.tasks.SetSizeTask(set_sizes=(2, 3), n_repetitions=6)
    table = bc.simulate(bc.RL(), task, truth, n_subjects=6, seed=1).frame
    number = pd.factorize(table["subject"])[0]
    table = table.assign(subject=np.take(SUBJECTS, number), group=np.take(GROUPS, number % 2))
    table.loc[table.index[[3, 40]], ["action", "reward"]] = np.nan
    return table.assign(age=20.5 + 3 * number, scored=np.arange(len(table)) != 7)


@pytest.fixture(scope="session")
def data(table):
    return replace(bc.read_trials(table), source="/home/private/study.csv")


@pytest.fixture(scope="session")
def settled_fit(fake_fit):
    """Makes a Fit of independent draws around given link-scale means, which counts as converged."""

    def make(model, data, **means):
        fit = fake_fit(model, data, draws=400, chains=4)
        names, noise = fit.hierarchy.coefficients, fit.draws.coefficient
        centres = np.array([means.get(name, 0) for name in names])
        effects = 0.1 * fit.draws.subject_effect
        draws = Draws(centres + noise - noise.mean(axis=0), fit.draws.spread, effects, None)
        statistics = xr.Dataset({"diverging": (["chain", "draw"], np.zeros((4, 400), bool))})
        return bc.Fit(fit.hierarchy, draws, statistics, Settings(400, 321, 4, 987, 0.85))

    return make


@pytest.fixture(scope="session")
def fits(data, settled_fit):
    """The second is near the truth, and the first nearly guesses."""
    model = bc.RL(learning_rate="~ group * age", lapse=0.05)
    return {
        "$a_1$": settled_fit(model, data, learning_rate=-3),
        "<b>x</b>": settled_fit(model, data, learning_rate=-0.4, inverse_temperature=1.8),
    }


@pytest.fixture(scope="session")
def written(fits, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    return bc.report(fits, path, n_draws=10, title="</title><script>alert(1)</script>")
