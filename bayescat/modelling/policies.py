"""Softmax policies and their mixtures, safe at any inverse temperature."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import reduce

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.graph import Constant, ancestors, graph_replace

from bayescat.engine import Tensor
from bayescat.errors import InputError

type Number = Tensor | float

SUM_TOLERANCE = 1e-6  # how far from 1 a policy's probabilities may sum

IMPOSSIBLE = -1e300

_LARGEST_EXPONENT = 600.0
_NOT_OFFERED = -700.0  # its exponential is just above 0, so a model may take the logarithm again
_MASKING_CONSTANT, _MASKED_BELOW = 1e6, -1e5

_offer: ContextVar[Callable[[], Tensor | None]] = ContextVar("offer", default=lambda: None)


def softmax_policy(logits: Tensor, lapse: Number = 0.0) -> Tensor:
    """Log-probabilities of a softmax, mixed with guessing on a share `lapse` of trials."""
    return mixture_policy([(1.0, logits)], lapse)[0]


def mixture_policy(
    policies: Sequence[tuple[Number, Tensor]], lapse: Number = 0.0
) -> tuple[Tensor, list[Tensor]]:
    """Mix softmax policies, each given as (weight, logits), with guessing.

    Each softmax, and the guessing, run over the actions on offer. An action whose logit the model
    masks, with ``-np.inf`` or a constant such as ``-1e9``, is never guessed.

    Returns
    -------
    log_probabilities
        Of each action.
    shares
        For each policy, the share of each action's probability that is owed to it.
    """
    # Each part is a weight, a log-probability up to a divisor between 1 and n, and that divisor.
    parts, offered, allowed = [], _offer.get()(), []
    for weight, logits in policies:
        logits, has_mask = _with_finite_masks(pt.as_tensor(logits))
        is_offered = offered is not None and logits.type.shape in [offered.type.shape, (None,)]
        among = pt.switch(offered, logits, IMPOSSIBLE) if is_offered else logits
        shifted = logits - disconnected_grad(among.max())
        shifted = pt.switch(offered, shifted, _NOT_OFFERED) if is_offered else shifted
        parts.append(((1 - lapse) * pt.as_tensor(weight), shifted, pt.exp(shifted).sum()))
        allowed.append(shifted > _MASKED_BELOW if has_mask else None)
    limits: list[Tensor] = [offered] if is_offered else []
    limits += [] if any(x is None for x in allowed) else [reduce(pt.or_, allowed)]
    guessing = pt.as_tensor(lapse)
    if limits:
        is_guessed = pt.mul(1.0, *limits)
        guess, is_guessing = guessing * is_guessed / is_guessed.sum(), guessing * is_guessed > 0
    else:
        guess, is_guessing = guessing / logits.shape[0], guessing > 0

    # Working relative to the largest part that has any weight keeps the sum from underflowing.
    present = [pt.switch(weight > 0, shifted, IMPOSSIBLE) for weight, shifted, _ in parts]
    peak = disconnected_grad(pt.switch(is_guessing, 0.0, reduce(pt.maximum, present)))
    terms = [
        weight / divisor * pt.exp(pt.minimum(shifted - peak, _LARGEST_EXPONENT))
        for weight, shifted, divisor in parts
    ]
    total = sum(terms) + guess
    log_probabilities = peak + pt.log(total)
    log_probabilities.tag.is_over_the_offer = is_offered
    return log_probabilities, [term / total for term in terms]


@contextmanager
def offering(offered: Callable[[], Tensor | None]) -> Iterator[None]:
    """Make the policies built inside run over the actions that this function says are on offer."""
    with _offer.set(offered):
        yield


def over_the_offer(policy: Tensor, offered: Tensor) -> Tensor:
    """Any policy, with all of its probability on the actions on offer."""
    limited = pt.switch(offered, policy, IMPOSSIBLE)
    is_normalised = getattr(policy.tag, "is_over_the_offer", False)
    return limited if is_normalised else pt.special.log_softmax(limited, axis=-1)


def _with_finite_masks(logits: Tensor) -> tuple[Tensor, bool]:
    """The logits without infinite constants, whose slopes are NaN; and whether they have a mask."""
    masks = [
        x
        for x in ancestors([logits])
        if isinstance(x, pt.TensorConstant)
        and (abs(x.data.astype(float)) >= _MASKING_CONSTANT).any()
    ]
    finite: dict[Constant, Constant] = {
        x: pt.constant(np.clip(x.data, -1e30, 1e30)) for x in masks if np.isinf(x.data).any()
    }
    return graph_replace(logits, finite) if finite else logits, bool(masks)


def not_a_policy(model_name: str, fault: str) -> InputError:
    """The error for a `policy` whose results are not the logarithms of probabilities."""
    return InputError(
        f"The probabilities from {model_name}.policy {fault}. It must return log-probabilities, "
        "as bc.softmax_policy(logits) does."
    )
