"""The three studies that are timed against Stan, each in both programs' form."""

from dataclasses import dataclass

import numpy as np

import bayescat as bc
from bayescat.models.gaze.knowledge import Knowledge
from bayescat.models.gaze.looks import FORCED_DECISION_AFTER

RLWM_LEARNERS = {
    "learning_rate": bc.Population(0.3, 0.7),
    "inverse_temperature": bc.Population(8, 0.4),
    "decay": bc.Population(0.12, 0.7),
    "rl_weight": bc.Population(0.5, 1),
}
RLATTN_LEARNERS = {
    "learning_rate": bc.Population(0.12, 0.5),
    "reward": bc.Population(4.5, 0.4),
    "access_cost": bc.Population(0.1, 0.5),
}


@dataclass(frozen=True)
class Workload:
    model: bc.Model
    data: bc.Trials
    stan_name: str
    stan_data: dict


def set_size(n_subjects: int = 85) -> Workload:
    """`collins2014` without its missed trials, which the Stan program does not model."""
    frame = bc.datasets.load("collins2014").frame.dropna(subset="action")
    frame = frame[frame["subject"].isin(frame["subject"].unique()[:n_subjects])]
    data = bc.read_trials(frame, gaps="ignore")
    timeline = data.timeline
    stan = {
        "N": len(timeline),
        "S": n_subjects,
        "subject": timeline.subject + 1,
        "stimulus": timeline.stimulus + 1,
        "action": timeline.action + 1,
        "reward": timeline.reward.astype(int),
        "set_size": timeline.set_size,
        "new_block": np.isin(np.arange(len(timeline)), timeline.starts).astype(int),
    }
    return Workload(bc.SetSizeRLWM(), data, "set_size_rlwm", stan)


def scenes(n_subjects: int = 40) -> Workload:
    """Simulated learners: 6 blocks of 60 trials, with 384 features."""
    model = bc.RLWM(lapse=0)
    data = bc.simulate(model, bc.tasks.SceneTask(), RLWM_LEARNERS, n_subjects=n_subjects, seed=1)
    timeline = data.timeline
    shape = len(timeline.starts) - 1, -1
    shown = np.hstack(list(data.features.prepared.values()))[timeline.stimulus.reshape(shape)]
    stan = {
        "B": shown.shape[0],
        "T": shown.shape[1],
        "S": n_subjects,
        "A": len(data.actions),
        "subject": timeline.subject.reshape(shape)[:, 0] + 1,
        "action": timeline.action.reshape(shape) + 1,
        "reward": timeline.reward.reshape(shape).astype(int),
        "gram": shown @ shown.mT,
    }
    return Workload(model, data, "feature_rlwm", stan)


def gaze(n_subjects: int = 40) -> Workload:
    """Simulated learners: 360 trials with three features."""
    model = bc.RLAttn(novelty_bias=0, refixation_penalty=0)
    data = bc.simulate(model, bc.tasks.GazeTask(), RLATTN_LEARNERS, n_subjects=n_subjects, seed=1)
    timeline, numbering, events = data.timeline, Knowledge.of(data), []
    decide, starts = len(numbering.names), set(timeline.starts)
    for t in range(len(timeline)):
        looks = timeline.looks[timeline.look_starts[t] : timeline.look_starts[t + 1]].tolist()
        revealed = np.append(numbering.revealed[timeline.stimulus[t]], 0)
        for k, move in enumerate([*looks, decide]):
            events.append(
                {
                    "subject": timeline.subject[t] + 1,
                    "new_block": int(k == 0 and t in starts),
                    "state": revealed[list({*looks[:k]})].sum() + 1,
                    "next_state": revealed[list({*looks[: k + 1]})].sum() + 1,
                    "move": move + 1,
                    "category": timeline.action[t] + 1,
                    "correct": int(timeline.reward[t]),
                    "forced": int(k >= FORCED_DECISION_AFTER),
                }
            )
    sizes = {"N": len(events), "S": n_subjects, "F": decide, "C": len(data.actions)}
    columns = {name: [event[name] for event in events] for name in events[0]}
    return Workload(model, data, "rlattn", sizes | {"K": numbering.n_states} | columns)


WORKLOADS = {"SetSizeRLWM": set_size, "RLWM": scenes, "RLAttn": gaze}
