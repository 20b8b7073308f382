"""The studies in docs/recovery.md: python benchmarks/recovery.py STUDY FOLDER

The folder keeps the fits, so a run can be stopped and resumed. Times count only this run's work.
"""

from argparse import ArgumentParser
from pathlib import Path
from time import perf_counter, process_time

import bayescat as bc


def rlwm(out: Path) -> bc.Recovery:
    population = {"rl_weight": bc.Population(0.5, 1.0)}
    return bc.recover(bc.RLWM(), bc.tasks.SceneTask(), population, n_subjects=40, seed=1, out=out)


def rlwm_without_lapse(out: Path) -> bc.Recovery:
    population, task = {"rl_weight": bc.Population(0.5, 1.0)}, bc.tasks.SceneTask()
    return bc.recover(bc.RLWM(lapse=0), task, population, n_subjects=40, seed=1, out=out)


def rlattn(out: Path) -> bc.Recovery:
    return bc.recover(bc.RLAttn(), bc.tasks.GazeTask(), n_subjects=40, seed=1, out=out)


def models(out: Path) -> bc.ModelRecovery:
    candidates = [bc.RL(), bc.FeatureRL(), bc.WM(), bc.RLWM()]
    task = bc.tasks.SceneTask(n_trials=40, blocks_per_level=1)
    options = {"n_subjects": 10, "n_studies": 10, "seed": 1}
    return bc.recover_models(candidates, task, out=out, **options)


if __name__ == "__main__":
    studies = {study.__name__: study for study in (rlwm, rlwm_without_lapse, rlattn, models)}
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    parser.add_argument("folder", type=Path)
    args = parser.parse_args()
    wall, cpu = perf_counter(), process_time()
    result = studies[args.study](args.folder / args.study)
    print(f"{process_time() - cpu:.0f} s of CPU in {perf_counter() - wall:.0f} s\n\n{result}\n")
    print((result.margins() if args.study == "models" else result.confusion()).round(2).to_string())
    result.plot().savefig(args.folder / f"recovery-{args.study}.png", dpi=80)
