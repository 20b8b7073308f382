"""From the files that labs have to arrays that are known to be right."""

from bayescat.data.features import Features
from bayescat.data.reading.gaze import Gaze, fixations_from_areas
from bayescat.data.reading.trials import read_trials
from bayescat.data.timeline import Timeline
from bayescat.data.trials import Trials

__all__ = ["Features", "Gaze", "Timeline", "Trials", "fixations_from_areas", "read_trials"]
