"""``bayescat fit``, ``compare`` and ``report``."""

import warnings
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote

import pandas as pd

import bayescat as bc
from bayescat.cli.fits import TABLES, Job, claim, has_formula, plan, run
from bayescat.cli.hints import typed, with_flags
from bayescat.cli.models import import_file, make_models, try_on
from bayescat.cli.reading import read
from bayescat.cli.words import given, given_lists, value
from bayescat.comparison.coverage import scored_parts, shared_parts
from bayescat.data import Trials
from bayescat.data.labels import listed
from bayescat.errors import ConvergenceWarning, InputError
from bayescat.files import file_name, prepare_folder, write_csv
from bayescat.fits.storage import load_fit
from bayescat.modelling import Model

SHOWN = ["elpd", "elpd_diff", "dse", "dse_subject", "weight", "likelihood_per_trial", "converged"]


def fit(args: Namespace) -> None:
    data, models = _inputs(args)
    paths = _paths(models, args.out)
    if args.out.suffix == ".nc":
        if len(models) > 1:
            raise InputError(f"{args.out} can hold only one fit. Give --out a folder.")
        paths = dict.fromkeys(models, args.out)
    try_on(data, models)
    for job in plan(models, paths, data, args):
        result = run(job, data, args)
        print(f"\n{result}\n")
        _show_contrasts(job.name, result)
        print(with_flags(str(result.diagnose())))
    print(f"\nFor a page with plots: bayescat report {typed(args.out)}")


def compare(args: Namespace) -> None:
    data, models = _inputs(args)
    fit_and_rank(models, data, args, args.ic, args.part)


def fit_and_rank(
    models: dict[str, Model], data: Trials, args: Namespace, ic: str, part: str | None
) -> pd.DataFrame:
    """Everything that can be refused is refused first, and then the models are sampled in turn."""
    parts = shared_parts({name: scored_parts(x) for name, x in try_on(data, models).items()}, part)
    jobs = plan(models, _paths(models, args.out), data, args)
    ranking, page = args.out / "comparison.csv", args.out / "report.html"
    may_replace = args.overwrite or _is_extended(ranking, jobs, ic, parts)
    claim([ranking, page], may_replace, "is from another analysis")
    fits = {job.name: run(job, data, args) for job in jobs}

    table = bc.compare(fits, ic=ic, part=parts)
    write_csv(table, ranking)
    print(f"\nRanking by {ic.upper()} of {' and '.join(parts)}, best first:")
    print(table[SHOWN].rename_axis(None).round(2).to_string(), end="\n\n")
    for name, result in fits.items():
        _show_contrasts(name, result)
    if doubtful := [name for name, result in fits.items() if not result.converged]:
        message = f"{listed(doubtful)} did not converge, so the ranking cannot be trusted yet."
        warnings.warn(f"{message} The report says what to do.", ConvergenceWarning, stacklevel=1)
    page.unlink(missing_ok=True)  # if this run stops here, an older page must not pass for its own
    bc.report(fits, page, ic=ic, part=parts)
    print(f"Wrote {ranking} and {page}.")
    return table


def report(args: Namespace) -> None:
    page = args.out / "report.html" if args.out.is_dir() or not args.out.suffix else args.out
    claim([page], args.overwrite)
    for path in args.model_file or ():
        import_file(path)
    paths = [found for path in args.fits for found in _fits_in(path)]
    names = [unquote(path.stem) for path in paths]
    names = names if len(set(names)) == len(names) else [*map(str, paths)]
    fits = {name: load_fit(path.expanduser()) for name, path in zip(names, paths, strict=True)}
    prepare_folder(page.parent)
    options = given(args, "ic", "random_effects", "title") | given_lists(args, "by")
    options |= {name: value(text) for name, text in given(args, "reward_rule", "stop").items()}
    bc.report(fits, page, overwrite=args.overwrite, **options)
    print(f"Wrote {page}.")


def _show_contrasts(name: str, result: bc.Fit) -> None:
    if has_formula(result.model):
        table = TABLES["contrasts"](result).round(3).to_string()
        print(f"Contrasts of {name}, on the natural scale with 95% intervals:\n{table}\n")


def _inputs(args: Namespace) -> tuple[Trials, dict[str, Model]]:
    models, data = make_models(args.models, args.set), read(args)
    print(with_flags(data.describe()), end="\n\n")
    return data, models


def _paths(names: Iterable[str], folder: Path) -> dict[str, Path]:
    return {name: folder / f"{file_name(name)}.nc" for name in names}


def _is_extended(ranking: Path, jobs: list[Job], ic: str, parts: tuple[str, ...]) -> bool:
    """Whether an earlier ranking holds nothing that the new one will lack."""
    try:
        earlier = pd.read_csv(ranking, usecols=["model", "criterion", "parts"], dtype=str)
    except OSError, ValueError:
        return False
    rows = earlier.itertuples(index=False, name=None)
    return set(rows) <= {(job.name, ic, " + ".join(parts)) for job in jobs if job.earlier}


def _fits_in(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if found := sorted(set(path.glob("*.nc")) - set(path.glob("*.partial-*.nc"))):
        return found
    raise InputError(f"{path} holds no finished fit (.nc). Make one with bayescat fit or compare.")
