"""Whether a subject's evidence is unbiased, and its stated error is its real one."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import special, stats

import bayescat as bc
from bayescat.comparison import evidence
from bayescat.fits.settings import Settings
from bayescat.hierarchy import Draws, Hierarchy

N_SUBJECTS, N_POPULATIONS = 12, 3000
CENTRES = np.array([-1.0, 1.5, -2.5])  # of the learning rate, inverse temperature and lapse


class Quadrature:
    """Simulated bandit learners, whose population has an even prior over a list of candidates.

    Likelihoods are plain NumPy on a grid of effects, so the posterior can be drawn from exactly.
    """

    def __init__(self, n_effects):
        rng = np.random.default_rng(n_effects)
        model = bc.RL(initial_value=0, **({"lapse": 0} if n_effects == 2 else {}))
        centres = CENTRES[:n_effects]
        spreads = {
            k: bc.Population(float(model.link(k).to_natural(x)), 0.6)
            for k, x in zip(model.free, centres, strict=True)
        }
        task = bc.tasks.BanditTask(n_trials=60, reversals=2)
        data = bc.simulate(model, task, spreads, n_subjects=N_SUBJECTS, seed=rng)
        self.hierarchy = Hierarchy(model, data)
        self.axes = centres[:, None] + np.linspace(-4.5, 4.5, 46)
        self.trials = [
            [*zip(x["action"].astype(int) - 1, x["reward"], strict=True)]
            for _, x in data.frame.groupby("subject", sort=False)
        ]
        grid = np.meshgrid(*self.axes, indexing="ij", sparse=True)
        self.likelihood = np.array([likelihood_at(trials, *grid) for trials in self.trials])
        self.mean = rng.normal(centres, 0.3, (N_POPULATIONS, n_effects))
        self.spread = rng.uniform(0.3, 0.9, (N_POPULATIONS, n_effects))
        density = stats.norm.logpdf(self.axes, self.mean[..., None], self.spread[..., None])
        mass = special.softmax(density, axis=-1).swapaxes(0, 1)  # (effect, population, node)

        def integrated(likelihood):
            for k, weights in enumerate(mass):
                sum_over_nodes = "pi,pi...->p..." if k else "pi,i...->p..."
                likelihood = np.einsum(sum_over_nodes, weights, likelihood, optimize=not k)
            return np.log(likelihood)

        given = np.array([*map(integrated, self.likelihood)])
        self.posterior = special.softmax(given.sum(axis=0))
        others = special.log_softmax(given.sum(axis=0) - given, axis=1)
        self.log_evidence = special.logsumexp(others + given, axis=1)

    def fit(self, n_draws, rng):
        """Independent draws. Effects are drawn by rejection, so they lie off the grid too."""
        drawn = rng.choice(N_POPULATIONS, n_draws, p=self.posterior)
        mean, spread = self.mean[drawn], self.spread[drawn]
        effects = np.empty((n_draws, N_SUBJECTS, mean.shape[1]))
        for subject, trials in enumerate(self.trials):
            pending, highest = np.arange(n_draws), 1.1 * self.likelihood[subject].max()
            while len(pending):
                tries = rng.normal(0, spread[pending], (20, *spread[pending].shape))
                found = likelihood_at(trials, *(mean[pending] + tries).T)
                is_accepted = found > highest * rng.random(found.shape)
                effects[pending, subject] = tries[is_accepted.argmax(axis=1), range(len(pending))]
                pending = pending[~is_accepted.any(axis=1)]
        statistics = xr.Dataset({"diverging": (["chain", "draw"], np.zeros((1, n_draws), bool))})
        draws = Draws(mean, spread, effects, None)
        return bc.Fit(self.hierarchy, draws, statistics, Settings(n_draws, 1, 1, 0, 0.8))


def likelihood_at(trials, rate, sharpness, lapse=-np.inf):
    """Of one subject's (action, reward) pairs, at link values."""
    rate, sharpness, lapse = special.expit(rate), np.exp(sharpness), special.expit(lapse)
    values, total = [0 * rate, 0 * rate], 1.0
    for action, reward in trials:
        chance = special.expit(sharpness * (values[action] - values[1 - action]))
        total = total * ((1 - lapse) * chance + lapse / 2)
        values[action] = values[action] + rate * (reward - values[action])
    return total


def assert_honest(gaps, errors):
    """Both are (repeat, subject), and repeats are independent."""
    z, totals = gaps / errors, gaps.sum(axis=1)
    covered, total_error = (abs(z) < 1.96).mean(), totals.std(ddof=1) / np.sqrt(len(totals))
    print(
        f"\nThe total is off by {totals.mean():.3f} (SE {total_error:.3f}). Real over stated "
        f"error {np.sqrt((z**2).mean()):.2f}; {covered:.1%} of {z.size} within 1.96 errors."
    )
    assert stats.ttest_1samp(totals, 0).pvalue > 0.002
    assert stats.binom.cdf(round(covered * z.size), z.size, 0.95) > 0.002
    assert np.sqrt((z**2).mean()) > 0.5


@pytest.fixture(scope="module")
def two_effects():
    return Quadrature(2)


def gaps_and_errors(exact, n_repeats, n_draws):
    rng = np.random.default_rng(0)
    found = [bc.select_models({"RL": exact.fit(n_draws, rng)}, seed=k) for k in range(n_repeats)]
    gaps = np.array([x.log_evidence["RL"] - exact.log_evidence for x in found])
    return gaps, np.array([x.mc_error["RL"] for x in found])


def test_evidence_with_two_effects_equals_quadrature(two_effects):
    assert_honest(*gaps_and_errors(two_effects, 6, 900))


@pytest.mark.slow
@pytest.mark.parametrize("n_effects", [2, 3])
def test_errors_are_centred_on_zero_and_covered(n_effects):
    assert_honest(*gaps_and_errors(Quadrature(n_effects), 20, 1000))


def test_a_subject_gets_more_samples_only_where_they_are_needed(two_effects, monkeypatch):
    fit = two_effects.fit(2000, np.random.default_rng(0))
    grown = bc.select_models({"RL": fit}, n_samples=400).mc_error["RL"]
    monkeypatch.setattr(evidence, "_GROWTH", (1,))
    again = bc.Fit(fit.hierarchy, fit.draws, fit.sample_stats, fit.settings)
    first = bc.select_models({"RL": again}, n_samples=400).mc_error["RL"]
    was_enough = first <= evidence.WANTED_ERROR
    assert 0 < was_enough.sum() < N_SUBJECTS
    assert (grown == first).equals(was_enough)
    assert grown.max() <= evidence.WANTED_ERROR


def test_repeated_draws_do_not_pass_for_more_draws(two_effects):
    fit = two_effects.fit(90, np.random.default_rng(0))
    sticky = bc.Fit(fit.hierarchy, fit.draws[np.arange(900) // 10], fit.sample_stats, fit.settings)
    errors = [bc.select_models({"RL": x}).mc_error["RL"].mean() for x in (fit, sticky)]
    assert errors[1] / errors[0] == pytest.approx(1, abs=0.3)  # and not a third


@pytest.mark.slow
@pytest.mark.long
@pytest.mark.realdata
def test_real_subjects_evidence_equals_long_runs(real_data):
    table = pd.read_csv(real_data / "collins2014" / "trials.csv")
    data = bc.read_trials(table[table["subject"].isin(table["subject"].unique()[:20])])
    fit = bc.fit(bc.SetSizeRLWM(), data, seed=1, progress=False)
    bound, draws = (fit.hierarchy, fit.scorer, fit.scorer.parts), fit.draws[fit.draws.spaced(120)]
    # Plain importance sampling in the same draws, with so many samples that its bias is slight.
    plain, rng = evidence._Integrator(*bound, fit.draws[::7]), np.random.default_rng(0)
    given = [[plain.integrate(k, draws, 100, rng).log_value for k in range(20)] for _ in range(15)]
    expected = np.log(120) - special.logsumexp(np.log(15) - special.logsumexp(given, 0), axis=1)
    short = np.log(120) - special.logsumexp(np.negative(given), axis=2)
    print(f"\n100 plain samples a draw are off by {(short - expected).sum(axis=1).mean():.2f}")
    for seed in range(5):
        options = {"population": draws, "n_samples": evidence.N_SAMPLES, "seed": seed}
        found = pd.DataFrame(evidence.subject_evidence(*bound, range(20), **options))
        gaps, noise = found["log_evidence"] - expected, np.hypot.reduce(found["sampling_error"])
        covered = (abs(gaps) < 1.96 * found["mc_error"]).mean()
        print(f"The total is off by {gaps.sum():.2f} (noise {noise:.2f}); {covered:.0%} covered")
        assert abs(gaps.sum()) < 3 * noise
        assert covered >= 0.9
