"""Whether the calibration of the built-in models could fail, by simulating its ranks."""

import numpy as np
from calibration_designs import DESIGNS, N_STUDIES, level_of_each_quantity
from scipy import stats

from bayescat.recovery.uniformity import Uniformity
from bayescat.registry import built_in_models


def test_every_built_in_model_with_a_free_parameter_is_calibrated():
    calibrated = {type(model) for model, _ in DESIGNS.values()}
    assert calibrated == {cls for cls in built_in_models().values() if cls().free}


def test_a_bias_of_a_third_of_a_posterior_sd_is_caught_nine_times_in_ten():
    test, rng = Uniformity(N_STUDIES, 99), np.random.default_rng(0)
    lower, upper = test.band(level := level_of_each_quantity())

    def caught(bias):
        truth = rng.normal(bias, 1, (20_000, N_STUDIES))  # among 99 standard Normal draws
        counts = np.array([*map(test.counts, rng.binomial(99, stats.norm.cdf(truth)))])
        return ((counts < lower) | (counts > upper)).any(axis=1).mean()

    power, false_alarms = caught(1 / 3), caught(0)
    print(f"\nAt a level of {level:.2g}: power {power:.1%}, false alarms {false_alarms:.2%}")
    assert power >= 0.9
    assert false_alarms < 2 * level
