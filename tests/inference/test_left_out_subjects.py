"""A subject who is excluded has no more part in a fit than one who was never in the file."""

import numpy as np
import pandas as pd
import pytest

import bayescat as bc
from bayescat.comparison.held_out import _scoring_only
from bayescat.hierarchy import Hierarchy
from bayescat.reporting import tables

MODEL = bc.RL(learning_rate=bc.free("~ group + age", sd="~ group"), lapse=0)


def study(group, age):
    """Six simulated learners, and a seventh with this group and age."""
    task = bc.tasks.BanditTask(n_trials=10)
    frame = bc.simulate(bc.RL(), task, "prior", n_subjects=7, seed=0).frame
    people = {"group": [*"ababab", group], "age": [20, 31, 27, 45, 38, 22.5, age]}
    people = pd.DataFrame(people | {"subject": frame["subject"].unique()})
    return bc.read_trials(frame, subjects=people)


@pytest.mark.parametrize(("group", "age"), [("a", 999), ("pilot", 30), (None, None), ("b", "?")])
def test_their_group_and_covariates_change_nothing(group, age, fake_fit):
    data = study(group, age)
    last = data.subjects[-1]
    excluded = fake_fit(MODEL, data.exclude(subjects=[last]))
    rest = Hierarchy(MODEL, data.select(data.frame["subject"] != last))
    predictors = excluded.hierarchy.regressions["learning_rate"].predictors
    assert predictors == rest.regressions["learning_rate"].predictors
    assert predictors["age"].centre == pytest.approx(np.mean([20, 31, 27, 45, 38, 22.5]))
    assert excluded.hierarchy.spreads == rest.spreads

    assert "fitted to 6 subjects" in repr(excluded)
    for by in None, "group":
        assert tuple(excluded.subjects(by).index.unique("subject")) == rest.subjects
    assert len(tables.subject_means(excluded)["learning_rate", "overall"]) == 6
    assert np.isfinite(bc.loo(excluded).elpd)


def test_subjects_who_are_only_held_out_still_set_the_scale():
    data = study("a", 70)
    fold = _scoring_only(data, data.timeline.subject < 4)
    whole, part = (Hierarchy(MODEL, x).regressions["learning_rate"] for x in (data, fold))
    assert part.predictors == whole.predictors


@pytest.mark.parametrize("n_subjects", [7, 20])
def test_a_study_of_a_given_size_has_that_many_subjects_to_fit(n_subjects):
    data = study("a", 70)
    design = data.exclude(subjects=data.subjects[:2])
    simulated = bc.simulate(bc.RL(), design, "prior", n_subjects=n_subjects, seed=0)
    assert len(simulated.included) == n_subjects
