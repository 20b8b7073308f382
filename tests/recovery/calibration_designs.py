"""The studies that are calibrated together: every built-in model, and one full formula."""

from math import comb

import bayescat as bc
from bayescat.hierarchy import Hierarchy

N_SUBJECTS, N_STUDIES = 4, 300

SCENES = bc.tasks.SceneTask(n_trials=12, blocks_per_level=1, n_features=16)
SESSIONS = bc.tasks.BanditTask(n_trials=30, reversals=1, groups=["control", "patient"], sessions=2)

DESIGNS = {
    "RL": (bc.RL(), SCENES),
    "FeatureRL": (bc.FeatureRL(), SCENES),
    "WM": (bc.WM(), SCENES),
    "RLWM": (bc.RLWM(), SCENES),
    "SetSizeRLWM": (bc.SetSizeRLWM(), bc.tasks.SetSizeTask((2, 6), n_repetitions=6)),
    "RLAttn": (bc.RLAttn(), bc.tasks.GazeTask(n_trials=16)),
    "formula": (bc.RL(learning_rate="~ group * session", lapse=0, correlated=True), SESSIONS),
}


def n_quantities(model, task):
    """Coefficients, spreads, correlations, one subject's effects, and the log-likelihood."""
    found = Hierarchy(model, task.design(N_SUBJECTS, seed=0))
    n_correlations = comb(len(found.effects), 2) * found.is_correlated
    return len(found.coefficients) + len(found.spreads) + n_correlations + len(found.effects) + 1


def level_of_each_quantity():
    """All the designs' quantities share 5% of false alarms equally."""
    return 0.05 / sum(n_quantities(*design) for design in DESIGNS.values())
