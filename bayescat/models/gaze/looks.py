"""Fixations as a repeated response: looks at features, until "decide"."""

from dataclasses import dataclass, replace

import numpy as np

from bayescat.data import Trials
from bayescat.data.episodes import block_columns
from bayescat.data.labels import counted
from bayescat.errors import InputError
from bayescat.modelling.steps import Events, Repeats
from bayescat.modelling.trial import Trial
from bayescat.models.gaze.knowledge import GazeObservation, Knowledge
from bayescat.simulation.script import Script
from bayescat.tasks.base import text_at

FORCED_DECISION_AFTER = 50


@dataclass(frozen=True)
class Looks(Repeats):
    """The fixations of some trials, and the states of knowledge that they can lead to."""

    knowledge: Knowledge

    @classmethod
    def of(cls, data: Trials) -> Looks:
        knowledge, row = Knowledge.of(data), data.timeline.row
        is_tracked, events = row >= 0, None
        if "gaze_valid" in data.frame:
            is_tracked &= data.frame["gaze_valid"].to_numpy(bool)[row] | Script.of(data).is_added
            events = recorded_looks(data)
            # With a column of validity but no table of fixations, no gaze is known.
            is_run = data.fixations is None and (data.timeline.action >= 0).any()
            is_tracked &= not is_run
        labels = (*knowledge.names, "decide")
        return cls("gaze", labels, events, is_tracked, FORCED_DECISION_AFTER, knowledge)

    def observe(self, trial: Trial) -> GazeObservation:
        return GazeObservation(trial, self.knowledge, self.is_known)

    def require_events(self) -> Events:
        if self.events is None:
            raise InputError(
                "A gaze model scores eye movements, and these trials have none. Pass "
                "fixations=... to read_trials; to score choices alone, add a column "
                "gaze_valid of 0."
            )
        return self.events

    def write(self, simulated: Trials, events: Events, is_forced: np.ndarray) -> Trials:
        frame, timeline = simulated.frame, simulated.timeline
        table = frame[[*block_columns(frame), "trial"]].take(timeline.row[events.trial])
        n_looks = np.bincount(events.trial)
        fixations = table.reset_index(drop=True).assign(
            order=np.arange(len(table)) - (np.cumsum(n_looks) - n_looks)[events.trial] + 1,
            feature=text_at(self.labels, events.option),
        )
        place = timeline.place
        frame = frame.assign(gaze_valid=self.is_known[place], forced_decision=is_forced[place])
        note = (
            f"A decision was forced, after {self.most} fixations, on "
            f"{counted(int(is_forced.sum()), 'trial')}."
        )
        return replace(simulated, frame=frame, fixations=fixations, notes=(*simulated.notes, note))


def recorded_looks(data: Trials) -> Events:
    """Every fixation that the trials hold."""
    timeline = data.timeline
    return Events(
        np.repeat(np.arange(len(timeline)), np.diff(timeline.look_starts)), timeline.looks
    )
