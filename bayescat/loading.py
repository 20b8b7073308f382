"""Opens what any release has saved: a fit's file, or a study's folder."""

from pathlib import Path
from typing import Any

from bayescat.fits.storage import load_fit


def load(path: str | Path) -> Any:
    """Open a fit that `Fit.save` wrote, or the folder that a study was given as ``out``.

    To run a fit's model, its class must be defined and still give the saved log-likelihood.
    Without that the fit opens for summaries and contrasts, and says why it cannot be run.

    Returns
    -------
    Fit, Recovery, ModelRecovery or Calibration
        For a study, a fit that its folder lacks counts as failed.
    """
    if (path := Path(path).expanduser()).is_dir():
        from bayescat.recovery.saved import load_study  # which imports Matplotlib

        return load_study(path)
    return load_fit(path)
