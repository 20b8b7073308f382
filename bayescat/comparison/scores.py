"""ArviZ's results, extended with what they cover, so that `compare` can check and group them."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import xarray as xr
from arviz_stats.utils import ELPDData, ELPDDataLOO, ELPDDataLOOKFold

from bayescat.comparison.coverage import Coverage, Parts
from bayescat.data.labels import listed
from bayescat.errors import InputError


@dataclass(kw_only=True, repr=False, eq=False)
class Score(ELPDData):
    """A model's expected log predictive density, with the state of the sampling behind it."""

    good_k: Any = None  # only LOO has Pareto k
    coverage: Coverage
    converged: bool
    is_partial: bool

    @property
    def criterion(self) -> str:
        """How the score was computed, in a few words."""
        return self.kind

    @property
    def is_by_subject(self) -> bool:
        """Whether ``elpd_i`` has a value for each subject rather than for each trial."""
        return self.elpd_i.dims == ("subject",)


@dataclass(kw_only=True, repr=False, eq=False)
class Loo(Score, ELPDDataLOO):
    """The result of `loo`."""


@dataclass(kw_only=True, repr=False, eq=False)
class Waic(Score):
    """The result of `waic`."""

    _kind: ClassVar[str] = "waic"


@dataclass(kw_only=True, repr=False, eq=False)
class CrossValidation(Score, ELPDDataLOOKFold):
    """The result of `cross_validate`. Pass one for each model to `compare`.

    Attributes
    ----------
    by
        What was held out: ``"block"`` or ``"subject"``.
    elpd_i
        The score of each trial, or of each subject, with its ``fold`` as a coordinate.
    mc_error_i
        The Monte Carlo standard error of each subject's score; None for blocks.
    converged
        Whether the fit of every fold converged.
    by_parts
        The same result for each narrower choice of parts, such as ``("choice",)``.
    """

    by: str
    mc_error_i: xr.DataArray | None = None
    by_parts: dict[Parts, CrossValidation] = field(default_factory=dict)

    @property
    def criterion(self) -> str:
        return f"{self.n_folds}-fold by {self.by}"

    @property
    def mc_error(self) -> float:
        """The Monte Carlo standard error of ``elpd``, taking subjects' errors as independent."""
        return np.nan if self.mc_error_i is None else float(np.linalg.norm(self.mc_error_i))

    def __str__(self) -> str:
        error = f", Monte Carlo error {self.mc_error:.2f}" if self.is_by_subject else ""
        return (
            f"Cross-validation, {self.criterion}, of {' + '.join(self.coverage.parts)}: "
            f"elpd {self.elpd:.2f} (SE {self.se:.2f}{error})."
            + ("" if self.converged else "\nThe fit of at least one fold did not converge.")
        )


def totals(elpd_i: xr.DataArray) -> dict:
    """The fields that every score derives from its pointwise values, as ArviZ defines them."""
    values = elpd_i.to_numpy()
    if (is_undefined := ~np.isfinite(values)).any():
        subjects = listed(dict.fromkeys(elpd_i["subject"].to_numpy()[is_undefined]))
        raise InputError(
            f"In some draws the model gives no probability to what subject {subjects} did, so it "
            "has no score. Give it a lapse rate, or check its policy."
        )
    return {
        "elpd_i": elpd_i,
        "elpd": float(values.sum()),
        "se": float(np.sqrt(len(values) * values.var())),
        "n_data_points": len(values),
        "scale": "log",
    }
