"""Power against sample size, with its intervals. All learners are simulated."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayescat as bc
from bayescat.recovery import Recovery
from bayescat.recovery.populations import Source
from bayescat.recovery.study import Job, Study

pytestmark = pytest.mark.filterwarnings("ignore::bayescat.ConvergenceWarning")

MODEL = bc.RL(learning_rate=0.3, lapse=0, inverse_temperature="~ session")
TASK = bc.tasks.BanditTask(n_trials=10, groups=["a", "b"], sessions=2)
EFFECT = {"inverse_temperature": bc.Population({1: 3, 2: 3.6}, 0.4, by="session")}
SMALL = {"n_studies": 2, "draws": 50, "seed": 1, "cores": 1, "progress": False}


def test_a_list_of_sizes_is_a_study_at_each(sampler, tmp_path):
    result = bc.recover(MODEL, TASK, EFFECT, n_subjects=[6, 4], out=tmp_path, **SMALL)
    people = result.estimates["subjects"].groupby(["n_subjects", "study"])["subject"].nunique()
    assert people.to_dict() == {(4, 1): 4, (4, 2): 4, (6, 1): 6, (6, 2): 6}
    alone = bc.recover(MODEL, TASK, EFFECT, n_subjects=4, **SMALL)
    for name in "summary", "subjects", "group", "effects", "confusion":
        table = getattr(result, name)()
        assert table.index.unique("n_subjects").tolist() == [4, 6]
        pd.testing.assert_frame_equal(table.loc[4], getattr(alone, name)(), check_index_type=False)
    assert result.population["sd"].item() == "0.4, and half of that by condition"

    sampler.runs.clear()
    resumed = bc.recover(MODEL, TASK, EFFECT, n_subjects=np.array([4, 6]), out=tmp_path, **SMALL)
    assert not sampler.runs
    assert repr(bc.load(tmp_path)) == repr(resumed) == repr(result)
    with pytest.raises(bc.InputError, match=r"another study.*sample sizes"):
        bc.recover(MODEL, TASK, EFFECT, n_subjects=[4, 8], out=tmp_path, **SMALL)


def test_without_effects_the_curve_is_of_the_intervals_width(sampler):
    result = bc.recover(bc.RL(learning_rate=0.3, lapse=0), TASK, n_subjects=[2, 4], **SMALL)
    (panel,) = result.plot().axes
    assert panel.lines[0].get_ydata().tolist() == result.group()["width"].tolist()


def test_power_has_an_exact_interval_which_the_curve_shows():
    labels = {"parameter": "lapse", "by": ["session", "group"], "first": "a", "second": "b"}
    fit = {"converged": True, "r_hat": 1.0, "ess_bulk": 500, "divergent": 0}
    records = {}
    for k in range(20):
        for source, n_found in enumerate([18, 20]):
            lower = [0.5 if k < n_found else -1, -1]
            rows = {"scale": "natural", "truth": [1, 0], "mean": 1, "lower": lower, "upper": 2}
            records[Job(k, source, 0)] = fit | {"effects": labels | rows}
    plan = Study([Source(MODEL, TASK, None, 4, None)], [MODEL], None, None, True).plan
    result = Recovery(plan, records, [20, 40])
    real, null = (result.effects().xs(by, level="by") for by in ("session", "group"))
    assert real["power"].tolist() == [0.9, 1]
    # By definition, each end leaves 2.5% for a count at least as extreme as the one seen.
    assert stats.binom.sf([17, 19], 20, real["power_lower"]) == pytest.approx([0.025] * 2)
    assert stats.binom.cdf(18, 20, real["power_upper"].iloc[0]) == pytest.approx(0.025)
    assert null.filter(like="power").isna().all(axis=None)
    assert null["false_alarms_upper"].tolist() == pytest.approx([1 - 0.025 ** (1 / 20)] * 2)

    power, false_alarms = result.plot().axes
    assert (power.get_ylabel(), false_alarms.get_ylabel()) == ("Power", "False alarms")
    assert power.lines[0].get_xydata().tolist() == [[20, 0.9], [40, 1]]
    bars = np.array(power.collections[0].get_segments())[:, :, 1]
    np.testing.assert_allclose(bars, real[["power_lower", "power_upper"]])


@pytest.mark.parametrize("sizes", [[], [4, 4], [4, 0], ["ann", "bo"], [4.5]])
def test_bad_sizes_are_refused(sizes):
    with pytest.raises(bc.InputError, match="sample size"):
        bc.recover(MODEL, TASK, n_subjects=sizes)


def test_other_studies_do_not_take_sizes_for_ids():
    for study, models in (bc.calibrate, MODEL), (bc.recover_models, [MODEL, bc.WM()]):
        with pytest.raises(bc.InputError, match="Give one number"):
            study(models, TASK, n_subjects=[20, 40])


@pytest.mark.parametrize(
    ("population", "variance", "by_condition"),
    [
        (bc.Population({1: 3, 2: 3.6}, 0.4, by="session"), 0.16, 0.04),
        (bc.Population({1: 3, 2: 3}, 0.4, by="session"), 0.16, 0.04),
        (bc.Population({1: 3, 2: 3.6}, 0.4, by="session", condition_sd=0), 0.16, 0),
        (bc.Population({"a": 3, "b": 3}, 0.4, by="group"), 0.16, 0),
    ],
)
def test_an_effect_within_subjects_varies_between_them(population, variance, by_condition):
    task = bc.tasks.BanditTask(n_trials=1, groups=["a", "b"], sessions=2)
    data = bc.simulate(MODEL, task, {"inverse_temperature": population}, n_subjects=8000, seed=1)
    values = data.frame.pivot(index="subject", columns="session", values="true_inverse_temperature")
    covariance = np.cov(np.log(values).T)
    np.testing.assert_allclose(covariance, variance + by_condition * np.eye(2), atol=0.012)
    assert np.diff(np.log(values)).var() == pytest.approx(2 * by_condition, abs=0.005)
