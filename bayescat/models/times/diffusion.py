"""A drift-diffusion decision driven by a learner (Ratcliff, 1978; Pedersen et al., 2017)."""

import pytensor.tensor as pt

from bayescat.engine import Tensor
from bayescat.modelling.model import Values
from bayescat.modelling.parameters import Parameter
from bayescat.modelling.timed import OUTLIER, Timed
from bayescat.modelling.trial import Trial
from bayescat.models.times.wiener import Wiener

_LOWEST_LOG_P = -1e6  # so that an option which the learner rules out leaves the drift finite


class Diffusion(Timed):
    """Reaction times for a model with two options a trial. Its log-odds are the drift.

    The upper boundary is the second option: in the order of ``options=`` where given, and
    otherwise of the actions. The likelihood's parts are ``choice`` and ``rt``, which sum to
    ``response``.

    Parameters
    ----------
    model
        The learner, such as ``bc.QLearning()``.
    deadline
        In seconds, or the name of a column. With one, a missed trial is scored.
    longest
        Without a deadline, the latest time of an outlier; by default the longest in the trials.
    **settings
        For the parameters of either model, as in `Model`.

    Examples
    --------
    >>> import bayescat as bc
    >>> bc.Diffusion(bc.QLearning(), boundary="~ group").name
    'Diffusion(QLearning)'
    """

    equations = f"""
        drift = drift_scale * (log p[second option] - log p[first option])
        a Wiener process with unit noise runs from start * boundary to 0 (first) or boundary
        rt = non_decision_time + the time to either end{Timed.equations}"""
    parameters = {
        "boundary": Parameter("log", centre=0.4),
        "non_decision_time": Parameter("log", centre=-1.4),
        "drift_scale": Parameter("log", default=1),
        "start": Parameter("logit", default=0.5),
        "outlier": OUTLIER,
    }
    n_options = 2

    def process(self, log_p: Tensor, is_offered: Tensor, trial: Trial, p: Values) -> Wiener:
        log_p = pt.maximum(log_p, _LOWEST_LOG_P)
        drift = trial.record("drift", p.drift_scale * (log_p[1] - log_p[0]))
        return Wiener(drift, p.boundary, p.start)
