"""What a model is: its parameters, its step, and how trials score it. Nothing here knows PyMC."""

from bayescat.modelling.links import Link
from bayescat.modelling.model import Model
from bayescat.modelling.parameters import Parameter, by, free, tie
from bayescat.modelling.policies import mixture_policy, softmax_policy
from bayescat.modelling.priors import Prior

__all__ = [
    "Link",
    "Model",
    "Parameter",
    "Prior",
    "by",
    "free",
    "mixture_policy",
    "softmax_policy",
    "tie",
]
