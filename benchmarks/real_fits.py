"""Default fits of public data, from the folder that BAYESCAT_DATA names."""

import os
from collections.abc import Iterator
from pathlib import Path
from time import perf_counter, process_time

import bayescat as bc


def studies() -> Iterator[tuple[str, bc.Trials, list[bc.Model]]]:
    folder = Path(os.environ["BAYESCAT_DATA"])
    yield "collins2014", bc.datasets.load("collins2014"), [bc.SetSizeRLWM(), bc.RL()]
    objects, gaze = folder / "demircan2024", folder / "rehder2005"
    data = bc.read_trials(objects / "trials.csv", features=objects / "features.csv")
    yield objects.name, data, [bc.RL(), bc.WM(), bc.RLWM()]
    looks = {"features": ["f1", "f2", "f3"], "fixations": gaze / "fixations.csv"}
    yield gaze.name, bc.read_trials(gaze / "trials.csv", **looks), [bc.RLAttn()]


def real() -> Iterator[dict]:
    for name, data, models in studies():
        for model in models:
            wall, cpu = perf_counter(), process_time()
            fit = bc.fit(model, data, seed=1, progress=False)
            yield {
                "data": name,
                "model": model.name,
                "elapsed, s": perf_counter() - wall,
                "processor, s": process_time() - cpu,
                "draws a chain": fit.settings.draws,
                "lowest ESS": fit.convergence.ess.min(),
                "highest R-hat": f"{fit.convergence.r_hat.max():.3f}",
                "divergent, %": 100 * fit.convergence.divergent,
                "converged": fit.converged,
            }
