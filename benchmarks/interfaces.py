"""Everything that users call, on a small and a large input, and how the gradient's cost grows."""

import re
import subprocess
import sys
import tempfile
import tracemalloc
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path
from time import perf_counter
from timeit import repeat, timeit

import numpy as np
import pandas as pd
import pytensor.tensor as pt
import xarray as xr
from arviz_stats.base import array_stats
from joblib import cpu_count
from measuring import gradients_in_lanes, seconds

import bayescat as bc
from bayescat.comparison.psis import leave_one_out
from bayescat.fits.settings import Settings
from bayescat.hierarchy import Hierarchy

SET_SIZE, SCENES, GAZE = bc.tasks.SetSizeTask(), bc.tasks.SceneTask(), bc.tasks.GazeTask()
FIRST_DRAW = """
import sys, warnings, bayescat as bc
warnings.simplefilter("ignore")
model = bc.SetSizeRLWM()
data = bc.simulate(model, bc.tasks.SetSizeTask(), "prior", n_subjects=int(sys.argv[1]), seed=1)
bc.fit(model, data, draws=1, tune=1, seed=1, progress=False)
"""


def users_model() -> bc.Model:
    """The gains-and-losses model, as the manual prints it."""
    page = (Path(__file__).parents[1] / "docs" / "writing-a-model.md").read_text()
    names = {"bc": bc, "pt": pt}
    exec(re.search(r"^class GainLoss.*?\n\n\n", page, re.MULTILINE | re.DOTALL)[0], names)
    return names["GainLoss"]()


def typical(model: bc.Model) -> dict:
    """Parameters at the centres of their priors."""
    values = {
        k: float(model.link(k).to_natural(np.full(3, model.parameters[k].centre))[0])
        for k in model.free
    }
    shares = {"level_share": SCENES.levels, "attention": ("f1", "f2", "f3")}
    return {k: dict.fromkeys(shares[k], 1 / 3) if k in shares else x for k, x in values.items()}


def simulated(model: bc.Model, task: bc.tasks.Task, n_subjects: int) -> bc.Trials:
    return bc.simulate(model, task, typical(model), n_subjects=n_subjects, seed=2)


def kernel_cost(model: bc.Model, data: bc.Trials) -> dict:
    """For each of 8 vectors in one call of `Likelihood.gradient`."""
    gradients, arrays = (
        gradients_in_lanes(model, data),
        bc.Likelihood(model, data).scorer.program.data,
    )
    tracemalloc.start()
    gradients()
    memory = tracemalloc.get_traced_memory()[1] + sum(x.nbytes for x in arrays.arrays)
    tracemalloc.stop()
    taken, steps = min(seconds(gradients) for _ in range(5)) / 8, len(arrays.observed)
    return {"steps": steps, "ms": taken * 1e3, "ns a step": taken * 1e9 / steps, "MB": memory / 1e6}


def models() -> Iterator[dict]:
    cases = {
        "RL": (bc.RL(), SET_SIZE),
        "A user's gains and losses": (users_model(), SET_SIZE),
        "SetSizeRLWM": (bc.SetSizeRLWM(), SET_SIZE),
        "SetSizeRLWM, decay by trial": (bc.SetSizeRLWM(decay="~ trial"), SET_SIZE),
        "RL, features": (bc.RL(), SCENES),
        "FeatureRL": (bc.FeatureRL(), SCENES),
        "WM": (bc.WM(), SCENES),
        "RLWM": (bc.RLWM(), SCENES),
        "RLWM, Euclidean": (bc.RLWM(distance="euclidean"), SCENES),
        "RLAttn": (bc.RLAttn(), GAZE),
        "RLAttn, generalize": (bc.RLAttn(generalize=True), GAZE),
        "QLearning": (bc.QLearning(), bc.tasks.SelectionTask()),
        "TwoStep": (bc.TwoStep(), bc.tasks.TwoStepTask()),
        "Diffusion(QLearning)": (bc.Diffusion(bc.QLearning()), bc.tasks.BanditTask()),
        "Race(SetSizeRLWM)": (bc.Race(bc.SetSizeRLWM()), SET_SIZE),
        **{
            x.__name__: (x(), bc.tasks.CategoryTask("IV"))
            for x in (bc.GCM, bc.Prototype, bc.ALCOVE)
        },
    }
    for name, (model, task) in cases.items():
        costs = {n: kernel_cost(model, simulated(model, task, n)) for n in (3, 120)}
        yield {"model": name} | {f"{n} subjects, ns a step": costs[n]["ns a step"] for n in costs}


def scaling() -> Iterator[dict]:
    def report(name: str, model: bc.Model, small: bc.Trials, large: bc.Trials) -> dict:
        base, grown = kernel_cost(model, small), kernel_cost(model, large)
        ratios = {"steps": "steps", "time": "ms", "memory": "MB"}
        return {"change": name} | {f"{k}, times": grown[v] / base[v] for k, v in ratios.items()}

    def scenes(**options: int) -> bc.Trials:
        return simulated(bc.RLWM(), bc.tasks.SceneTask(blocks_per_level=1, **options), 4)

    model = bc.SetSizeRLWM()
    base = simulated(model, SET_SIZE, 30)
    yield report("30 to 300 subjects", model, base, simulated(model, SET_SIZE, 300))
    longer = simulated(model, bc.tasks.SetSizeTask(n_repetitions=110), 30)
    yield report("Blocks 10 times as long", model, base, longer)
    is_first = f"subject == {base.subjects[0]!r}"
    parts = base.frame.query(f"not {is_first}"), longer.frame.query(is_first)
    yield report("One subject's, 10 times", model, base, bc.read_trials(pd.concat(parts)))
    yield report(
        "Scenes: 100 to 1,000 trials", bc.RLWM(), scenes(n_trials=100), scenes(n_trials=1000)
    )
    yield report(
        "Scenes: 400 to 4,000 trials", bc.RLWM(), scenes(n_trials=400), scenes(n_trials=4000)
    )
    yield report("384 to 25,002 features", bc.RLWM(), scenes(), scenes(n_features=8334))
    table = pd.DataFrame(product([0, 1], repeat=8)).add_prefix("f")
    wide = bc.tasks.GazeTask(structure=table.assign(category=table["f0"]))
    studies = [simulated(bc.RLAttn(), task, 10) for task in (GAZE, wide)]
    yield report("RLAttn: 3 to 8 features", bc.RLAttn(), *studies)


def unsampled_fit(model: bc.Model, data: bc.Trials) -> bc.Fit:
    """4,000 draws near the priors' centres, which cost as much to handle as sampled ones."""
    hierarchy = Hierarchy(model, data)
    draws = hierarchy.prior_draws(4000, np.random.default_rng(0))
    centres = [prior.distribution.median() for prior in hierarchy.coefficient_priors]
    near = centres + (draws.coefficient - centres) / 20, draws.spread, draws.subject_effect / 5
    statistics = xr.Dataset({"diverging": (["chain", "draw"], np.zeros((4, 1000), bool))})
    return bc.Fit(hierarchy, type(draws)(*near, None), statistics, Settings(1000, 300, 4, 0, 0.9))


def cores() -> Iterator[dict]:
    """In elapsed time, so on a quiet machine."""
    model = bc.SetSizeRLWM()
    data = simulated(model, SET_SIZE, 100)
    for threads in 1, cpu_count():
        options = {"draws": 50, "tune": 50, "seed": 1, "cores": threads, "progress": False}
        taken = min(repeat(partial(bc.fit, model, data, **options), number=1, repeat=2))
        yield {"work": f"100 draws on {len(data):,} trials", "cores": threads, "s": taken}

    fit = unsampled_fit(model, simulated(model, SET_SIZE, 10))
    scores = fit.pointwise(["choice"]).T
    # ArviZ refuses trials whose scores have a flat tail, so it is spared those.
    scores = scores[np.isfinite(leave_one_out(scores, 1.0)[1])].copy()
    for name, n_cores, function in [
        (f"bc.loo, {len(fit.data):,} trials", cpu_count(), partial(bc.loo, fit)),
        (f"ArviZ's smoothing, {len(scores):,}", 1, partial(array_stats.loo, scores[:, None])),
    ]:
        yield {"work": name, "cores": n_cores, "s": timeit(function, number=1)}


def calls() -> Iterator[dict]:
    model, rows = bc.SetSizeRLWM(), {}
    for n_subjects in 5, 100:
        fit = unsampled_fit(model, data := simulated(model, SET_SIZE, n_subjects))
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            data.frame.to_csv(folder / "trials.csv", index=False)
            for call, function in {
                "read_trials": partial(bc.read_trials, folder / "trials.csv"),
                "log_likelihood": partial(bc.log_likelihood, model, data, typical(model)),
                "simulate": partial(simulated, model, SET_SIZE, n_subjects),
                "fit_subjects": partial(bc.fit_subjects, model, data),
                "Fit.subjects": fit.subjects,
                "Fit.latents": fit.latents,
                "Fit.predict": fit.predict,
                "loo": partial(bc.loo, fit),
                "report, after loo": partial(bc.report, {"fit": fit}, folder / "report.html"),
                "Fit.save": partial(fit.save, folder / "fit.nc"),
                "load": partial(bc.load, folder / "fit.nc"),
            }.items():
                rows.setdefault(call, {"call": call})[f"{len(data):,} trials, s"] = seconds(
                    function
                )
    yield from rows.values()


def starting() -> Iterator[dict]:
    for name, arguments in {
        "import bayescat": ["-c", "import bayescat"],
        "bayescat --help": ["-m", "bayescat", "--help"],
        "First draw": ["-c", FIRST_DRAW, "20"],
    }.items():
        started = perf_counter()
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
        yield {"from starting Python": name, "elapsed, s": perf_counter() - started}
