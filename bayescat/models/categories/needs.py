"""What the models of categories need from the trials."""

import numpy as np

from bayescat.data import Features, Trials
from bayescat.errors import InputError


def require_features(model_name: str, data: Trials) -> Features:
    """The features of the trials' stimuli. Raises if they have none."""
    if data.features is None:
        raise InputError(
            f"{model_name} needs the stimuli's features. Pass features=['f1', 'f2', ...] to "
            "read_trials to name columns of the trials, or a table with a row for each stimulus."
        )
    return data.features


def require_known_feedback(model_name: str, data: Trials) -> None:
    """Raise if it matters whether errors were corrected, and nobody has said."""
    is_stated = data.feedback == "corrective" or "feedback" in data.settled
    n_offered = data.offered[~np.isnan(data.timeline.reward)].sum(axis=1)
    if not is_stated and "simulated" not in data.frame and (n_offered > 2).any():
        raise InputError(
            f"{model_name} learns from the category that the feedback shows, and with more than "
            "two options an error alone does not show it. Pass feedback='corrective' to "
            "read_trials if correct_action was shown, or feedback='reward' if people were told "
            "only right or wrong."
        )
