"""The handler for scoring: each response and outcome is the one that was recorded."""

import numpy as np
import pytensor.tensor as pt

from bayescat.data import Trials
from bayescat.data.labels import counted
from bayescat.engine import Sequences, Tensor
from bayescat.errors import InputError
from bayescat.modelling.steps import Repeats, Steps
from bayescat.modelling.trial import Progress, Trial, recorded_outcome


class RecordedTrial(Trial):
    """Answers a step from the data. Each episode is one of its `sequences`."""

    def __init__(self, data: Trials, repeats: Repeats | None) -> None:
        self.steps = steps = Steps.of(data, repeats)
        sequences = Sequences(steps.starts, steps.observed)
        counts = map(sequences.column, (steps.n_repeats, steps.last_repeat, steps.repeated))
        has_stopped = sequences.column(steps.has_stopped) > 0 if repeats else pt.constant(True)
        super().__init__(data, sequences, lambda x: sequences.column(x[steps.trial]), repeats)
        self.progress = Progress(has_stopped, *counts)

    def record_policies(self) -> None:
        """Add each response's probabilities to the latent variables, where it was freely made."""
        self._is_recording = pt.constant(True)
        for column, response in reversed(self.responses.items()):
            prefix = column.removesuffix("action") if column.endswith("action") else f"{column}_"
            is_made = self.progress.has_stopped
            if self.repeats and column == self.repeats.name:
                is_made = ~is_made & (self.of_trial(self.repeats.is_known) > 0)
            with self.recording_only_if(is_made):
                probabilities = pt.exp(response.log_probabilities)
                is_only_an_input = self.timing and self.timing.log_choice is None
                name = "policy" if is_only_an_input else f"{prefix}probability"
                self.record(name, probabilities, response.labels)
        for name, by_action in self.latents_by_action.items():
            chosen = by_action[self.responses["action"].chosen]
            self.record(name, pt.switch(self._masks["action"], chosen, np.nan))

    def is_recorded(self, column: str) -> np.ndarray:
        """For each trial of the timeline, whether it was answered and holds this response."""
        is_answered = self.data.timeline.action >= 0
        if self.repeats and column == self.repeats.name:
            return is_answered & self.repeats.is_known
        if column == "action":
            return is_answered
        return is_answered & (self.data.choices(column, self.data.labels_of(column)) >= 0)

    def is_free(self, column: str) -> np.ndarray:
        """For each step, whether this response was made there, and was not forced."""
        steps, repeats = self.steps, self.repeats
        is_due = steps.has_stopped
        if repeats and column == repeats.name:
            is_forced = (steps.observed == repeats.stop) & (steps.n_repeats >= repeats.most)
            is_due = ~steps.has_stopped & ~is_forced
        return is_due & self.is_recorded(column)[steps.trial]

    def refuse_gaps(self, model_name: str) -> None:
        """Raise if the step would learn nothing from a reward, for want of another outcome."""
        has_reward = ~np.isnan(self.data.timeline.reward)
        for column in (x for x in self.required if x not in self.responses):
            if n_empty := int(np.isnan(recorded_outcome(self.data, column))[has_reward].sum()):
                raise InputError(
                    f"{model_name} reads {column!r}, which is empty on {counted(n_empty, 'trial')} "
                    f"with a reward. Say what happens there, with trial.has({column!r})."
                )

    def _respond(self, column: str, log_p: Tensor, n_options: int) -> tuple[Tensor, Tensor]:
        has_stopped, chosen = self.progress.has_stopped, self.sequences.observed
        if self.repeats and column == self.repeats.name:
            return chosen, ~has_stopped
        if column != "action":
            chosen = self.of_trial(self.data.choices(column, self.data.labels_of(column)))
        return chosen, has_stopped & (chosen >= 0)

    def _outcome(self, column: str) -> tuple[Tensor, Tensor]:
        values = recorded_outcome(self.data, column)[self.steps.trial]
        is_known = ~np.isnan(values) & self.steps.has_stopped
        if (values < 0).any():
            return self.sequences.column(np.nan_to_num(values)), self.sequences.column(is_known) > 0
        packed = self.sequences.column(np.where(is_known, values, -1))  # one column less to read
        return pt.switch(packed > 0, packed, 0.0), packed >= 0
