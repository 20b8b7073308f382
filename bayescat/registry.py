"""The built-in models. Listing them imports none, which keeps ``bayescat --help`` quick."""

from pkgutil import resolve_name
from typing import Any

# Each one's name on the command line, and its class under `bayescat.models`.
MODELS = {
    "rl": "scenes.rl:RL",
    "wm": "scenes.wm:WM",
    "rlwm": "scenes.rlwm:RLWM",
    "feature-rl": "scenes.rl:FeatureRL",
    "set-size-rlwm": "reward.set_size_rlwm:SetSizeRLWM",
    "rlattn": "gaze.rlattn:RLAttn",
    "q-learning": "reward.q_learning:QLearning",
    "kalman-filter": "reward.kalman_filter:KalmanFilter",
    "win-stay-lose-shift": "reward.win_stay_lose_shift:WinStayLoseShift",
    "go-no-go": "reward.go_no_go:GoNoGo",
    "pvl": "reward.pvl:PVL",
    "orl": "reward.orl:ORL",
    "two-step": "reward.two_step:TwoStep",
    "gcm": "categories.gcm:GCM",
    "prototype": "categories.prototype:Prototype",
    "alcove": "categories.alcove:ALCOVE",
    "decision-bound": "categories.decision_bound:DecisionBound",
    "guess": "categories.guess:Guess",
    "dimension-rl": "categories.dimension_rl:DimensionRL",
    "cue-attn": "gaze.cue_attn:CueAttn",
}
# These take a learner, and on the command line are written as in diffusion+q-learning.
WRAPPERS = {"diffusion": "times.diffusion:Diffusion", "race": "times.race:Race"}


def built_in_models(places: dict[str, str] = MODELS) -> dict[str, Any]:
    """The class of each of `MODELS`, or of `WRAPPERS`, by its name on the command line."""
    return {name: resolve_name(f"bayescat.models.{place}") for name, place in places.items()}
