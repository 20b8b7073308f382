"""The hierarchical PyMC model: priors, subject effects, and the scan as its observed variable."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

from bayescat.data import Trials
from bayescat.engine import Tensor
from bayescat.errors import InputError
from bayescat.hierarchy.layout import CORRELATION_SHAPE, Hierarchy, subject_variable
from bayescat.modelling import Model, Prior
from bayescat.modelling.scoring import Scorer


def build_model(model: Model, data: Trials) -> pm.Model:
    """The hierarchical model as an ordinary PyMC model.

    Its unknowns are ``coefficient`` (group means and effects, on the link scale), ``spread``
    (between subjects) and ``z``. ``subject_effect`` is each subject's offset, ``<parameter>_group``
    the group's natural value, and ``<parameter>`` each subject's, unless it varies within subjects.
    The observed variable is ``action``, whose log-probability is 0 on steps that are not scored.
    """
    hierarchy = Hierarchy(model, data)
    program = Scorer(model, data, hierarchy.slots).program
    if not hierarchy.coefficients:
        raise InputError(
            "Every parameter is fixed, so there is nothing to fit. Use log_likelihood."
        )
    matrix = hierarchy.matrix.tocoo()
    coords = {"subject": hierarchy.subjects, "effect": hierarchy.effects}
    # Every value is inside its prior's support by construction, so checks would only cost time.
    with pm.Model(coords=coords, check_bounds=False) as pymc_model:
        coefficient = _vector("coefficient", hierarchy.coefficients, hierarchy.coefficient_priors)
        unknowns = coefficient
        if hierarchy.effects:
            unknowns = pt.concatenate([coefficient, _subject_effects(hierarchy).ravel()])
        terms = _data(matrix.data) * unknowns[_data(matrix.col.astype(np.int64))]
        values = pt.zeros(hierarchy.n_values)[_data(matrix.row.astype(np.int64))].inc(terms)
        _name_natural_values(hierarchy, coefficient, values)

        observed, *steps = map(_data, program.data.arrays)
        axes = [
            [f"axis_{k}_{axis}" for axis in range(x.ndim)] for k, x in enumerate([values, *steps])
        ]
        pm.CustomDist(
            "action",
            values,
            *steps,
            logp=_ScoredBy(program.op()),
            random=_refuse_to_draw,
            signature=",".join(f"({','.join(names)})" for names in axes) + f"->({axes[4][0]})",
            observed=observed,
        )
    return pymc_model


def _data(array: np.ndarray) -> Tensor:
    """With a fixed shape, which JAX needs; and not pm.Data, which would narrow the integers."""
    return pytensor.shared(array, shape=array.shape)


class _ScoredBy:
    def __init__(self, op: Callable[..., Tensor]) -> None:
        self.op = op

    def __call__(self, observed: Tensor, values: Tensor, *steps: Tensor) -> Tensor:
        return self.op(values, observed, *steps)


def _refuse_to_draw(*_: Any, **__: Any) -> None:
    raise InputError(
        "Drawing actions needs the task's rewards, which the PyMC model does not hold. Call "
        "fit.predict() for the posterior, or bc.simulate(model, data, 'prior'); for parameters "
        "alone, pass var_names=[...] to PyMC."
    )


def _vector(name: str, labels: Sequence[str], priors: Sequence[Prior]) -> Tensor:
    """One random vector for each family of priors, which compiles far faster than many scalars."""
    dim = f"{name}_name"
    pm.modelcontext(None).add_coord(dim, labels)
    families = {p.family: [k for k, q in enumerate(priors) if q.family == p.family] for p in priors}
    parts = []
    for family, members in families.items():
        arguments = {
            key: np.array([dict(priors[k].arguments)[key] for k in members])
            for key, _ in priors[members[0]].arguments
        }
        if len(families) == 1:
            return getattr(pm, family)(name, **arguments, shape=len(labels), dims=dim)
        parts.append(getattr(pm, family)(f"{name}_{family}", **arguments))
    order = np.argsort(np.concatenate(list(families.values())))
    return pm.Deterministic(name, pt.concatenate(parts)[order], dims=dim)


def _subject_effects(hierarchy: Hierarchy) -> Tensor:
    dims = "subject", "effect"
    spread = _vector("spread", hierarchy.spreads, hierarchy.spread_priors)[hierarchy.spread_of]
    standard = pm.Normal("z", shape=hierarchy.spread_of.shape, dims=dims)
    if hierarchy.is_correlated:
        root = pm.LKJCorr("correlation_root", n=len(hierarchy.effects), eta=CORRELATION_SHAPE)
        standard = standard @ root.T
    return pm.Deterministic("subject_effect", spread * standard, dims=dims)


def _name_natural_values(hierarchy: Hierarchy, coefficient: Tensor, values: Tensor) -> None:
    for name, regression in hierarchy.regressions.items():
        at_centre = regression.group_matrix(hierarchy.cells[name].iloc[:1, :0])[0]
        group = pt.constant(at_centre) @ coefficient[hierarchy.coefficients_of[name]]
        is_single = hierarchy.slots[name].by_trial.ndim == 1
        pm.Deterministic(
            f"{name}_group", regression.link.to_natural(group[0] if is_single else group)
        )
        if is_single and len(hierarchy.cells[name]) == len(hierarchy.subjects):
            natural = regression.link.to_natural(values[hierarchy.values_of[name]])
            pm.Deterministic(subject_variable(name), natural, dims="subject")
