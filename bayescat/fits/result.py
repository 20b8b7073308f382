"""A fitted model, and the questions that it answers."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from html import escape
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from bayescat.data import Trials
from bayescat.data.labels import By, counted
from bayescat.display import shown_whole
from bayescat.errors import InputError, check_whole
from bayescat.fits import summaries
from bayescat.fits.contrasts import contrasts, difference
from bayescat.fits.diagnosis import Diagnosis, diagnose
from bayescat.fits.new_trials import log_predictive_density
from bayescat.fits.posterior import effect_pairs, to_posterior
from bayescat.fits.sensitivity import estimates, sensitivity_table
from bayescat.fits.settings import Settings
from bayescat.fits.statistics import FOR_A_FIT, Convergence, summarize
from bayescat.hierarchy import Draws, Hierarchy
from bayescat.modelling.description import DescribedModel
from bayescat.modelling.scoring import Scorer

if TYPE_CHECKING:
    from bayescat.simulation import Prediction

_OPTIONS = ("draws", "tune", "chains", "seed", "target_accept")
_LIBRARIES = ("bayescat", "pymc", "pytensor", "nutpie", "arviz", "numpy")


class Fit:
    """A model's posterior given some trials. `fit` and `load` make one.

    Attributes
    ----------
    model, data
        What was fitted, and to what.
    settings, versions
        The settings of the run that was kept, and the libraries that ran it.
    options
        The options of `fit`, seed included, that make the same draws again.
    """

    def __init__(
        self,
        hierarchy: Hierarchy,
        draws: Draws,
        sample_stats: xr.Dataset,
        settings: Settings,
        versions: Mapping[str, str] | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.model, self.data, self.hierarchy = hierarchy.model, hierarchy.data, hierarchy
        self.draws, self.sample_stats, self.settings = draws, sample_stats, settings
        self.n_chains: int = sample_stats.sizes["chain"]
        self.versions = dict(versions or {name: version(name) for name in _LIBRARIES})
        self.options = dict(options or {name: getattr(settings, name) for name in _OPTIONS})

    @cached_property
    def idata(self) -> xr.DataTree:
        """The draws for ArviZ.

        ``<parameter>_group`` and ``<parameter>`` (by subject) are on the natural scale;
        ``coefficient``, ``spread`` and ``subject_effect`` are on the link scale.
        """
        posterior = to_posterior(self.hierarchy, self.draws, self.n_chains)
        statistics = self.sample_stats.assign_coords(chain=posterior.chain, draw=posterior.draw)
        return xr.DataTree.from_dict({"posterior": posterior, "sample_stats": statistics})

    @property
    def is_partial(self) -> bool:
        """Whether sampling was interrupted."""
        return len(self.draws) < self.settings.draws * self.settings.chains

    @property
    def converged(self) -> bool:
        """Whether the draws pass the tests of R-hat, ESS and divergences in `diagnose`."""
        return FOR_A_FIT.is_met_by(self.convergence) and not self.is_partial

    @shown_whole
    def summary(self, by: By = None) -> pd.DataFrame:
        """The group's parameters on the natural scale, with 95% intervals.

        The group's value is the inverse link of the mean: that of the median subject. Factors
        not in `by` are averaged with equal weights, and covariates held at their means.
        """
        return summaries.group_summary(self.hierarchy, self.draws, self.n_chains, by)

    @shown_whole
    def subjects(self, by: By = None) -> pd.DataFrame:
        """The same for each subject who has a scored trial, and by any factors in `by`."""
        return summaries.subject_summary(self.hierarchy, self.draws, self.n_chains, by)

    @shown_whole
    def coefficients(self) -> pd.DataFrame:
        """The group means and effects on the link scale."""
        labels = pd.Index(self.hierarchy.coefficients, name="coefficient")
        return summarize(self.draws.coefficient, self.n_chains, labels)

    @shown_whole
    def spreads(self) -> pd.DataFrame:
        """The standard deviations between subjects, on the link scale."""
        labels = pd.Index(self.hierarchy.spreads, name="spread")
        return summarize(self.draws.spread, self.n_chains, labels)

    @shown_whole
    def correlations(self) -> pd.DataFrame:
        """The correlations between subject effects, for a model with ``correlated=True``."""
        if self.draws.correlation is None:
            raise InputError("This fit's subject effects are independent. Use correlated=True.")
        upper = np.triu_indices(len(self.hierarchy.effects), 1)
        labels = pd.MultiIndex.from_tuples(effect_pairs(self.hierarchy), names=["first", "second"])
        return summarize(self.draws.correlation[:, *upper], self.n_chains, labels)

    @shown_whole
    def reliability(self, parameter: str, by: str = "session") -> pd.DataFrame:
        """Test-retest reliability: how subjects' true link values correlate across levels.

        There is a row for each pair of levels of `by`, a factor in the parameter's formula that
        varies within subjects. Three or more levels need a model with ``correlated=True``.
        """
        return summaries.reliability(self.hierarchy, self.draws, parameter, by)

    @shown_whole
    def contrast(
        self, parameter: str, by: By, at: Mapping[str, Any] | None = None, scale: str = "natural"
    ) -> pd.DataFrame:
        """The group's difference between each pair of levels: second minus first.

        Parameters
        ----------
        by
            A factor; or a covariate, for its slope per standard deviation; or two of these, for
            differences of differences.
        at
            Values for the formula's other columns. Otherwise factors are averaged with equal
            weights on the link scale, and covariates held at their means.
        scale
            ``"natural"`` or ``"link"``.
        """
        return contrasts(self.hierarchy, self.draws, parameter, by, at, scale).table()

    @shown_whole
    def difference(
        self, first: str, second: str, at: Mapping[str, Any] | None = None, scale: str = "natural"
    ) -> pd.DataFrame:
        """The group's value of one parameter less that of another: `second` minus `first`.

        It is taken draw by draw, so it allows for how the two trade off. The result is one row,
        with the columns of `contrast`.

        Parameters
        ----------
        first, second
            Free parameters, or shares such as ``"level_share[low]"``.
        at
            Values for columns in their formulas. Otherwise factors are averaged with equal
            weights on the link scale, and covariates held at their means.
        scale
            ``"natural"``; or ``"link"``, for parameters that have the same link.
        """
        return difference(self.hierarchy, self.draws, first, second, at, scale).table()

    @shown_whole
    def prior_sensitivity(
        self,
        parameter: str | None = None,
        by: By = None,
        at: Mapping[str, Any] | None = None,
        scale: str = "natural",
    ) -> pd.DataFrame:
        """How far estimates move when the priors, or the likelihood, are power-scaled.

        With the arguments of `contrast`, there is a row for each of its contrasts. With none, there
        is one for each of the group's values and contrasts, each spread and each correlation.
        Only the group level's priors are scaled. Above 0.05 counts as sensitive.
        """
        if parameter is None and by is None and at is None and scale == "natural":
            values = estimates(self)
            return sensitivity_table(self, values.to_numpy()).set_axis(values.columns)
        if parameter is None or by is None:
            raise InputError(
                "Give a parameter and `by` for a contrast, or nothing for all estimates."
            )
        found = contrasts(self.hierarchy, self.draws, parameter, by, at, scale)
        return found.labels.join(sensitivity_table(self, found.values))

    def diagnose(self) -> Diagnosis:
        """What is wrong with the sampling or hard to read in the result, and what to do."""
        return diagnose(self)

    def latents(self, n_draws: int = 200) -> pd.DataFrame:
        """Each trial's values, prediction error and so on, averaged over `n_draws` draws."""
        return self.scorer.mean_latents(self.thinned(n_draws))

    def score(self, data: Trials, part: str | None = None) -> pd.Series:
        """Each scored trial's log predictive density, for other trials of the fit's own subjects.

        Models learn from every trial of `data`. To score a test phase, pass the training phase
        with it, and read the test's rows of the result.

        Returns
        -------
        Series
            On the index of `data`, NaN where a trial is not scored.
        """
        return log_predictive_density(self.hierarchy, self.draws, data, part)

    def predict(self, mode: str = "free", **options: Any) -> Prediction:
        """Data that the posterior predicts for this study's design.

        With ``"free"`` the model acts and learns by itself, and with ``"one_step"`` it predicts
        each choice from the subject's real history. `options` are ``n_draws``, ``seed``,
        ``reward_rule`` and ``stop``.
        """
        from bayescat.simulation import predict

        return predict(self.hierarchy, self.draws, mode=mode, **options)

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write one netCDF file, which `load` opens.

        An earlier fit at `path` is replaced, and stays whole until then. Any other file there is
        replaced only with `overwrite`.
        """
        from bayescat.fits.storage import save_fit

        save_fit(self, path, overwrite)

    def __getstate__(self) -> dict[str, Any]:
        # Compiled code cannot be pickled, and is made again when it is needed.
        return {name: value for name, value in vars(self).items() if name != "scorer"}

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(self.model, self.data, self.hierarchy.slots)

    @cached_property
    def convergence(self) -> Convergence:
        return Convergence.of(self.hierarchy, self.draws, self.sample_stats)

    def thinned(self, n_draws: int) -> Iterator[np.ndarray]:
        """The link-scale values in at most this many draws, evenly spaced."""
        check_whole("n_draws", n_draws)
        chosen = self.draws.spaced(min(n_draws, len(self.draws)))
        return (self.hierarchy.values(self.draws, draw) for draw in chosen)

    def pointwise(self, parts: Sequence[str], subjects: slice = slice(None)) -> np.ndarray:
        """Log-likelihoods as (draw, scored trial), for a run of subjects, in time order."""
        first, stop, _ = subjects.indices(len(self.data.subjects))
        share = self.scorer.of_subjects(first, stop, parts)
        values = self.hierarchy.subject_values(self.draws, first, stop, share.slots)
        return share.scores(values)

    def _heading(self) -> str:
        state = "converged" if self.converged else "NOT converged: see .diagnose()"
        state = "PARTIAL: sampling was interrupted" if self.is_partial else state
        size = counted(len(self.data.included), "subject"), counted(len(self.draws), "draw")
        return f"{self.model.name} fitted to {size[0]}, {size[1]}, {state}"

    def _remarks(self) -> Iterator[str]:
        """What the summary does not show."""
        if isinstance(self.model, DescribedModel):
            yield f"The model cannot be run. {self.model.obstacle}"
        settings = self.model.table()["setting"].drop(list(self.model.free))
        if len(settings):
            yield f"Assumed: {'; '.join(settings.index + ' ' + settings)}."
            yield "A wrong assumption shifts the estimates. To test one, free it and compare."
        for name, regression in self.hierarchy.regressions.items():
            if by := next(iter(regression.predictors), None):
                yield f"{name} is averaged over {by}: see .contrast({name!r}, {by!r})."

    def __repr__(self) -> str:
        return "\n".join([self._heading(), self.summary().round(3).to_string(), *self._remarks()])

    def _repr_html_(self) -> str:
        remarks = "".join(f"<p>{escape(remark)}</p>" for remark in self._remarks())
        return f"<p>{escape(self._heading())}</p>{self.summary().round(3).to_html()}{remarks}"
