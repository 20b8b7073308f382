"""Fits on disk: each is kept as it finishes, reused if unchanged, and replaced only on request."""

import json
from argparse import Namespace
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import pandas as pd

import bayescat as bc
from bayescat.cli.words import given
from bayescat.data import Trials
from bayescat.errors import InputError
from bayescat.files import holding_ctrl_c, prepare_folder, write_csv
from bayescat.fits.result import Fit
from bayescat.fits.storage import load_fit
from bayescat.modelling import Model
from bayescat.modelling.description import describe_model, has_same_settings
from bayescat.modelling.model import fixed_for
from bayescat.reporting import tables

SAMPLING = ("draws", "tune", "chains", "target_accept")
# A fit's settings are those it ended with, after any longer runs, so we keep what was asked too.
REQUEST = "bayescat_request"
TABLES: dict[str, Callable[[Fit], pd.DataFrame]] = {
    "summary": Fit.summary,
    "subjects": Fit.subjects,
    "conditions": tables.parameters,
    "contrasts": tables.contrasts,
}


@dataclass
class Job:
    """A model, where its fit goes, and the fit if an earlier run has made it."""

    name: str
    model: Model
    path: Path
    earlier: Fit | None = None

    @property
    def tables(self) -> dict[str, Path]:
        kinds = [*TABLES] if has_formula(self.model) else ["summary", "subjects"]
        return {kind: self.table(kind) for kind in kinds}

    def table(self, kind: str) -> Path:
        return self.path.with_name(f"{self.path.stem}-{kind}.csv")


def has_formula(model: Model) -> bool:
    return any(setting.formula != "~ 1" for setting in model.free.values())


def plan(
    models: Mapping[str, Model], paths: Mapping[str, Path], data: Trials, args: Namespace
) -> list[Job]:
    """Find what can be reused, and refuse now whatever could not be saved later."""
    jobs = [Job(name, model, paths[name]) for name, model in models.items()]
    for job in jobs:
        prepare_folder(job.path.parent)
        if job.path.is_file():
            job.earlier, why_not = _reusable(job, data, args)
            if job.earlier is None:
                claim([job.path], args.overwrite, why_not)
        claim([x for x in (job.path, *job.tables.values()) if x.is_dir()], args.overwrite)
        if job.earlier is None:
            claim(map(job.table, TABLES), args.overwrite)
    return jobs


def claim(paths: Iterable[Path], overwrite: bool, problem: str = "already exists") -> None:
    """Refuse to replace any of these files unless told to."""
    for path in paths:
        if path.is_dir():
            raise InputError(f"{path} is a folder, where a file must go. Choose another --out.")
        if path.exists() and not overwrite:
            raise InputError(f"{path} {problem}. Choose another --out, or add --overwrite.")


def run(job: Job, data: Trials, args: Namespace) -> Fit:
    """The job's fit, saved with its tables. After Ctrl-C, save what there is and stop."""
    if (fit := job.earlier) is not None:
        print(f"Reusing {job.path}: its data, model and settings are unchanged.")
    else:
        # An earlier fit's tables must not outlive it, and one that is open cannot be removed.
        for kind in TABLES:
            job.table(kind).unlink(missing_ok=True)
        print(f"Starting {job.name}. Ctrl-C keeps the draws so far.")
        fit = bc.fit(
            job.model, data, **given(args, *SAMPLING, "sampler", "seed", "cores", "progress")
        )
        with holding_ctrl_c() as pressed:
            path = _save(fit, job, args)
        if fit.is_partial:
            raise KeyboardInterrupt(f"The draws so far are in {path}, marked as partial.")
        print(f"Saved {path} (seed {fit.settings.seed}).")
        if pressed.is_set():
            raise KeyboardInterrupt("The same command goes on from the saved fit.")
    for kind, path in job.tables.items():
        if not path.exists():
            write_csv(TABLES[kind](fit), path)
    return fit


def _save(fit: Fit, job: Job, args: Namespace) -> Path:
    """A partial fit goes beside the job's path, where no later run takes it for a finished one."""
    if fit.is_partial:
        names = (f"{job.path.stem}.partial-{number}.nc" for number in count(1))
        path = next(x for x in map(job.path.with_name, names) if not x.exists())
    else:
        request = {name: getattr(args, name) for name in SAMPLING}
        path, fit.idata["sample_stats"].attrs[REQUEST] = job.path, json.dumps(request)
    fit.save(path, overwrite=args.overwrite)
    return path


def _reusable(job: Job, data: Trials, args: Namespace) -> tuple[Fit | None, str]:
    """The saved fit, or else why it will not do. Without --seed, any seed will."""
    try:
        saved = load_fit(job.path)
    except InputError:
        return None, "exists, and cannot be opened as a fit"
    asked = json.loads(saved.idata["sample_stats"].attrs.get(REQUEST, "{}"))
    if saved.is_partial or not asked:
        return None, "holds a partial fit" if saved.is_partial else "holds a fit made in Python"
    if saved.data.fingerprint() != data.fingerprint():
        return None, "holds a fit of other data"
    # Loading gives the class only if it still scores the trials as it did.
    descriptions = describe_model(saved.model), describe_model(fixed_for(job.model, data))
    if type(saved.model) is not type(job.model) or not has_same_settings(*descriptions):
        return None, "holds a fit of another model, or of this one with other settings"
    if args.sampler not in (None, saved.settings.method):
        return None, f"holds a fit with sampler={saved.settings.method!r}"
    for name in (*SAMPLING, "seed"):
        if getattr(args, name) not in (asked.get(name), getattr(saved.settings, name)):
            return None, f"holds a fit with {name}={getattr(saved.settings, name)}"
    return saved, ""
