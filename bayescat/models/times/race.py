"""Racing accumulators driven by a learner (Brown & Heathcote, 2008; McDougle & Collins, 2021)."""

import pytensor.tensor as pt

from bayescat.engine import Tensor
from bayescat.modelling.model import Values
from bayescat.modelling.parameters import Parameter
from bayescat.modelling.timed import OUTLIER, Timed
from bayescat.modelling.trial import Trial
from bayescat.models.times.ballistic import Ballistic


class Race(Timed):
    """Reaction times for a model with any number of options, by linear ballistic accumulators.

    The choice and its time are scored together, as the part ``response``.

    Parameters
    ----------
    model
        The learner, such as ``bc.SetSizeRLWM()``.
    deadline
        In seconds, or the name of a column. With one, a missed trial is scored.
    longest
        Without a deadline, the latest time of an outlier; by default the longest in the trials.
    **settings
        For the parameters of either model, as in `Model`.
    """

    equations = f"""
        each option's accumulator runs from Uniform(0, start_range) to start_range + gap
        its speed is Normal(base_drift + drift * p[option], drift_sd), cut off below 0
        rt = non_decision_time + the time of the first to arrive{Timed.equations}"""
    parameters = {
        "start_range": Parameter("log", centre=-0.7),
        "gap": Parameter("log", centre=-0.5),
        "drift": Parameter("log", centre=0.7),
        "base_drift": Parameter("identity", centre=0.5),
        "non_decision_time": Parameter("log", centre=-1.6),
        "drift_sd": Parameter("log", default=1),
        "outlier": OUTLIER,
    }

    def process(self, log_p: Tensor, is_offered: Tensor, trial: Trial, p: Values) -> Ballistic:
        speed = p.base_drift + p.drift * pt.exp(log_p)
        return Ballistic(speed, p.drift_sd, p.start_range, p.gap, is_offered)
