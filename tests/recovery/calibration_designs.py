"""The studies that are calibrated together: every built-in model, and one full formula."""

from math import comb

import bayescat as bc
from bayescat.hierarchy import Hierarchy

N_SUBJECTS, N_STUDIES = 4, 360

SCENES = bc.tasks.SceneTask(n_trials=12, blocks_per_level=1, n_features=16)
BANDIT, CATEGORIES = bc.tasks.BanditTask(n_trials=30), bc.tasks.CategoryTask("IV", n_passes=4)
SESSIONS = bc.tasks.BanditTask(n_trials=30, reversals=1, groups=["control", "patient"], sessions=2)

DESIGNS = {
    "RL": (bc.RL(), SCENES),
    "FeatureRL": (bc.FeatureRL(), SCENES),
    "WM": (bc.WM(), SCENES),
    "RLWM": (bc.RLWM(), SCENES),
    "SetSizeRLWM": (bc.SetSizeRLWM(), bc.tasks.SetSizeTask((2, 6), n_repetitions=6)),
    "RLAttn": (bc.RLAttn(), bc.tasks.GazeTask(n_trials=16)),
    "CueAttn": (bc.CueAttn(), bc.tasks.GazeTask("II", n_trials=16)),
    "QLearning": (bc.QLearning(), BANDIT),
    "KalmanFilter": (bc.KalmanFilter(), BANDIT),
    "WinStayLoseShift": (bc.WinStayLoseShift(), BANDIT),
    "GoNoGo": (bc.GoNoGo(), bc.tasks.GoNoGoTask(n_repetitions=8)),
    "PVL": (bc.PVL(), bc.tasks.IowaTask(n_trials=30)),
    "ORL": (bc.ORL(), bc.tasks.IowaTask(n_trials=30)),
    "TwoStep": (bc.TwoStep(), bc.tasks.TwoStepTask(n_trials=30)),
    "GCM": (bc.GCM(), CATEGORIES),
    "Prototype": (bc.Prototype(), CATEGORIES),
    "ALCOVE": (bc.ALCOVE(), CATEGORIES),
    "DecisionBound": (bc.DecisionBound(), CATEGORIES),
    "DimensionRL": (bc.DimensionRL(), bc.tasks.DimensionsTask(n_blocks=2)),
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
