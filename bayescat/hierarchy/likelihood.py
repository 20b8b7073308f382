"""A model bound to trials, as a function of each subject's own free quantities."""

from typing import Any

import numpy as np
from scipy import sparse

from bayescat.data import Trials
from bayescat.engine import Batch, Program
from bayescat.errors import InputError
from bayescat.hierarchy.layout import Hierarchy
from bayescat.modelling import Model
from bayescat.modelling.scoring import Scorer


class BySubject:
    """Each subject's log-likelihood, at quantities of their own as (vector, subject, quantity).

    `design` has a column for each quantity, and says how it adds to each of the hierarchy's values.
    """

    def __init__(
        self, hierarchy: Hierarchy, program: Program, design: sparse.sparray, threads: int = 1
    ) -> None:
        entries, n_subjects = design.tocoo(), len(hierarchy.subjects)
        columns = hierarchy.owner[entries.row] * design.shape[1] + entries.col
        shape = hierarchy.n_values, n_subjects * design.shape[1]
        self._matrix = sparse.csr_array((entries.data, (entries.row, columns)), shape)
        self._transposed = self._matrix.T.tocsr()
        timeline = hierarchy.data.timeline
        subject = timeline.subject[timeline.starts[:-1]].repeat(np.diff(program.data.starts))
        self._batch = Batch(program, subject, n_subjects, threads=threads)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """As (vector, subject)."""
        return self._batch.totals(self._values(x)).T

    def with_gradient(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log-likelihoods, and their gradients, which are shaped like `x`."""
        totals, slopes = self._batch.with_gradient(self._values(x))
        return totals.T, (self._transposed @ slopes).T.reshape(x.shape)

    def _values(self, x: np.ndarray) -> np.ndarray:
        return self._matrix @ x.reshape(len(x), self._matrix.shape[1]).T


class Likelihood:
    """A model's log-likelihood by subject, and its gradient, for your own optimiser or sampler.

    There are no priors and no pooling. Formulas count only where they vary within subjects.

    Parameters
    ----------
    model, data
        A model, and trials from `read_trials`.

    Attributes
    ----------
    effects
        The names of a subject's free quantities, which are on the link scale.
    subjects
        The subjects' ids, in the order of the arrays' second axis.

    Examples
    --------
    >>> import bayescat as bc, numpy as np
    >>> data = bc.simulate(bc.RL(), bc.tasks.BanditTask(), "prior", n_subjects=5, seed=0)
    >>> likelihood = bc.Likelihood(bc.RL(), data)
    >>> likelihood.effects
    ['learning_rate', 'inverse_temperature', 'lapse']
    >>> likelihood.by_subject(np.zeros((2, 5, 3))).shape
    (2, 5)
    """

    def __init__(self, model: Model, data: Trials) -> None:
        self.hierarchy = hierarchy = Hierarchy(model, data)
        self.scorer, self.subjects = Scorer(model, data, hierarchy.slots), data.subjects
        is_within = [x for each in hierarchy.regressions.values() for x in each.is_within]
        self.coefficients = np.flatnonzero(is_within)
        self.effects = [hierarchy.coefficients[k] for k in self.coefficients]

        self._likelihood = BySubject(
            hierarchy, self.scorer.program, hierarchy.matrix[:, self.coefficients]
        )

    def by_subject(self, x: Any) -> np.ndarray:
        """Log-likelihoods as (vector, subject), for `x` shaped (vector, subject, effect)."""
        return self._likelihood(self._checked(x))

    def gradient(self, x: Any) -> tuple[np.ndarray, np.ndarray]:
        """The result of `by_subject`, and its gradient, which is shaped like `x`."""
        return self._likelihood.with_gradient(self._checked(x))

    def _checked(self, x: Any) -> np.ndarray:
        x, shape = np.asarray(x, float), (len(self.subjects), len(self.effects))
        if x.shape[1:] != shape:
            raise InputError(
                f"x has the shape {x.shape}, but must be (vector, subject, effect), as in "
                f"{(1, *shape)}. The effects are {self.effects}."
            )
        return x
