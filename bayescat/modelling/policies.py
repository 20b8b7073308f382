"""Softmax policies and their mixtures, safe at any inverse temperature."""

from collections.abc import Sequence
from functools import reduce

import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad

from bayescat.engine import Tensor
from bayescat.errors import InputError

type Number = Tensor | float

SUM_TOLERANCE = 1e-6  # how far from 1 a policy's probabilities may sum

_LARGEST_EXPONENT = 600.0


def softmax_policy(logits: Tensor, lapse: Number = 0.0) -> Tensor:
    """Log-probabilities of a softmax, mixed with guessing on a share `lapse` of trials."""
    return mixture_policy([(1.0, logits)], lapse)[0]


def mixture_policy(
    policies: Sequence[tuple[Number, Tensor]], lapse: Number = 0.0
) -> tuple[Tensor, list[Tensor]]:
    """Mix softmax policies, each given as (weight, logits), with guessing.

    Returns
    -------
    log_probabilities
        Of each action.
    shares
        For each policy, the share of each action's probability that is owed to it.
    """
    # Each part is a weight, a log-probability up to a divisor between 1 and n, and that divisor.
    parts = []
    for weight, logits in policies:
        shifted = logits - disconnected_grad(logits.max())
        parts.append(((1 - lapse) * pt.as_tensor(weight), shifted, pt.exp(shifted).sum()))
    guessing = pt.as_tensor(lapse)

    # Working relative to the largest part that has any weight keeps the sum from underflowing.
    present = [pt.switch(weight > 0, shifted, -1e300) for weight, shifted, _ in parts]
    peak = disconnected_grad(pt.switch(guessing > 0, 0.0, reduce(pt.maximum, present)))
    terms = [
        weight / divisor * pt.exp(pt.minimum(shifted - peak, _LARGEST_EXPONENT))
        for weight, shifted, divisor in parts
    ]
    total = sum(terms) + guessing / logits.shape[0]
    return peak + pt.log(total), [term / total for term in terms]


def not_a_policy(model_name: str, fault: str) -> InputError:
    """The error for a `policy` whose results are not the logarithms of probabilities."""
    return InputError(
        f"The probabilities from {model_name}.policy {fault}. It must return log-probabilities, "
        "as bc.softmax_policy(logits) does."
    )
