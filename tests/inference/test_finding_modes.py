"""A subject's best mode may lie where no draw has been."""

import numpy as np
import pandas as pd
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import bayescat as bc
from bayescat.hierarchy import Draws, Hierarchy
from bayescat.modelling.scoring import Scorer
from bayescat.sampling.proposals import SubjectLikelihoods, has_missed_a_mode, learn_proposal

DATA = bc.read_trials(pd.DataFrame({"subject": "a", "action": [1, 2, 2, 2, 2] * 40, "reward": 1}))
GRID = np.linspace(-5, 5, 4001)


def preference(bias, exp):
    """Nearly right at 2.2, beyond a trough, and indifferent around 0."""
    return 1.3 * exp(-8 * (bias - 2.2) ** 2) - 3 * exp(-8 * (bias - 1.3) ** 2)


class Hidden(bc.Model):
    parameters = {"bias": bc.Parameter("identity")}

    def initial_state(self, observation, p):
        return {}

    def policy(self, state, observation, p):
        return bc.softmax_policy(pt.stack([0, preference(p.bias, pt.exp)]))

    def update(self, state, observation, action, reward, p):
        return {}


def posterior():
    likelihood = stats.binom(200, special.expit(preference(GRID, np.exp))).pmf(160)
    return (weight := likelihood * stats.norm.pdf(GRID)) / weight.sum()


def draws_from(weight):
    effects = np.random.default_rng(0).choice(GRID, (400, 1, 1), p=weight / weight.sum())
    return Draws(np.zeros((400, 1)), np.ones((400, 1)), effects, None)


@pytest.fixture(scope="module")
def likelihoods():
    hierarchy = Hierarchy(Hidden(), DATA)
    return SubjectLikelihoods(hierarchy, Scorer(Hidden(), DATA, hierarchy.slots).program, None)


def test_a_missed_mode_is_noticed(likelihoods):
    assert has_missed_a_mode(likelihoods, draws_from(posterior() * (GRID < 1.3)))
    assert not has_missed_a_mode(likelihoods, draws_from(posterior()))


def test_jumps_are_proposed_to_a_missed_mode(likelihoods):
    proposal = learn_proposal(likelihoods, draws_from(posterior() * (GRID < 1.3)))
    assert (abs(proposal.draw(1000, np.random.default_rng(1)) - 2.2) < 0.25).mean() > 0.15


@pytest.mark.slow
def test_by_default_a_fit_ends_in_the_best_mode():
    model = Hidden(bias=bc.free(prior=(0, 0.01), sd_prior=bc.Prior("Gamma", 10_000, 10_000)))
    fit = bc.fit(model, DATA, seed=1, progress=False)
    assert fit.settings.jumps
    assert fit.subjects()["mean"].item() == pytest.approx(posterior() @ GRID, abs=0.01)


@pytest.mark.slow
@pytest.mark.long
def test_the_best_mode_is_reached_among_many_effects():
    class Crowded(Hidden):
        parameters = Hidden.parameters | {f"idle_{k}": bc.Parameter("identity") for k in range(11)}

    narrow = bc.free(prior=(0, 0.01), sd_prior=bc.Prior("Gamma", 10_000, 10_000))
    fit = bc.fit(Crowded(**dict.fromkeys(Crowded.parameters, narrow)), DATA, seed=1, progress=False)
    assert fit.subjects()["mean"].iloc[0] == pytest.approx(posterior() @ GRID, abs=0.01)
