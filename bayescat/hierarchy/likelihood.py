"""A model bound to trials, as a function of each subject's own free quantities."""

from typing import Any

import numpy as np
from scipy import sparse

from bayescat.data import Trials
from bayescat.errors import InputError
from bayescat.hierarchy.layout import Hierarchy
from bayescat.modelling import Model
from bayescat.modelling.scoring import Scorer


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

        # Each subject's values get columns of their own, in the place of the group's.
        owner = np.zeros(hierarchy.n_values, np.int64)
        for slots in hierarchy.slots.values():
            owner[slots.by_trial.T] = data.timeline.subject
        shared = hierarchy.matrix[:, self.coefficients].tocoo()
        columns = owner[shared.row] * len(self.effects) + shared.col
        shape = hierarchy.n_values, len(self.subjects) * len(self.effects)
        self._matrix = sparse.csr_array((shared.data, (shared.row, columns)), shape)

    def by_subject(self, x: Any) -> np.ndarray:
        """Log-likelihoods as (vector, subject), for `x` shaped (vector, subject, effect)."""
        scorer = self.scorer
        totals = [scorer.by_subject(scorer.program.run(values)[0]) for values in self._values(x)]
        return np.reshape(totals, (-1, len(self.subjects)))

    def gradient(self, x: Any) -> tuple[np.ndarray, np.ndarray]:
        """The result of `by_subject`, and its gradient, which is shaped like `x`."""
        every = self._values(x)
        totals, slopes = np.empty((len(every), len(self.subjects))), np.empty_like(every)
        for k, values in enumerate(every):
            scores, slopes[k] = self.scorer.program.with_gradient(values)
            totals[k] = self.scorer.by_subject(scores)
        return totals, (slopes @ self._matrix).reshape(np.shape(x))

    def _values(self, x: Any) -> np.ndarray:
        x, shape = np.asarray(x, float), (len(self.subjects), len(self.effects))
        if x.shape[1:] != shape:
            raise InputError(
                f"x has the shape {x.shape}, but must be (vector, subject, effect), as in "
                f"{(1, *shape)}. The effects are {self.effects}."
            )
        return np.ascontiguousarray(x.reshape(len(x), self._matrix.shape[1]) @ self._matrix.T)
