"""A study's results, from its folder alone."""

from dataclasses import fields
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayescat.errors import InputError
from bayescat.fits.settings import Settings
from bayescat.modelling.description import DescribedModel
from bayescat.recovery.calibration import Calibration
from bayescat.recovery.folder import Folder, described_in, n_studies_in
from bayescat.recovery.models import ModelRecovery
from bayescat.recovery.recovered import Recovery
from bayescat.recovery.result import StudyResult
from bayescat.recovery.study import UNTIL_CONVERGED, Job, Plan

_ABSENT = {"error": "It is not in the folder: it failed, was interrupted, or its file is damaged."}
_NO_CLASS = "A study's folder holds only its models' settings. Make the model again to run it."


def load_study(path: Path) -> StudyResult:
    """The result that the study's own call gave, for as many experiments as the folder holds."""
    if (about := described_in(path)) is None:
        raise InputError(
            f"{path} is a folder that holds no study. Name one of the .nc files in it."
        )
    folder, plan = Folder(path), _plan(about)
    sizes = n_studies_in(path), len(plan.populations), len(plan.models)
    jobs = [Job(*job) for job in product(*map(range, sizes))]
    records = {job: folder.read(job.name) or _ABSENT for job in jobs}
    if all(record is _ABSENT for record in records.values()):
        raise InputError(f"{path} holds no finished fit. Run the study again to resume it.")
    if about["kind"] == "model recovery":
        return ModelRecovery(
            plan, records, about.get("names") or _names(plan), about["criterion"][0]
        )
    if about["kind"] == "calibration":
        return Calibration(plan, records)
    return Recovery(plan, records, about["sample sizes"])


def _plan(about: dict[str, Any]) -> Plan:
    is_one_run = about["draws"] != UNTIL_CONVERGED
    given = {field.name: about[field.name] for field in fields(Settings) if field.name in about}
    given["draws"] = about["draws"] if is_one_run else about["fewest draws"]
    models, simulating = (
        [DescribedModel(description, _NO_CLASS, np.nan) for description in about[key]]
        for key in ("models", "simulating models")
    )
    # Format 1 kept each experiment's true values, but not the words for their population.
    populations = about.get("populations") or [
        {name: {"median": "not saved", "sd": "not saved"} for name in model.free}
        for model in simulating
    ]
    return Plan(
        Settings(**given),
        is_one_run,
        models,
        [pd.DataFrame.from_dict(x, orient="index").rename_axis("parameter") for x in populations],
    )


def _names(plan: Plan) -> list[str]:
    """For format 1, which did not keep the user's: each class's, numbered where they repeat."""
    names = [model.name for model in plan.models]
    return [f"{x} ({k})" if names.count(x) > 1 else x for k, x in enumerate(names, 1)]
