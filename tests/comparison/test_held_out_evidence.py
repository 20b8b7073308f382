"""Evidence and held-out scores, against quadrature over the reference likelihood."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import reference
import xarray as xr
from scipy import interpolate, special, stats

import bayescat as bc
from bayescat.comparison.evidence import subject_evidence
from bayescat.comparison.held_out import assign_folds
from bayescat.comparison.random_effects import Frequencies
from bayescat.fits.result import Fit
from bayescat.fits.settings import Settings
from bayescat.hierarchy import Draws, Hierarchy
from bayescat.sampling import fitting

FIXED = {"learning_rate": 0.3, "lapse": 0.05}
MODEL = bc.RL(**FIXED, inverse_temperature=bc.free(prior=(0.5, 0.5), sd_prior=0.5))
VALUES = np.linspace(-4, 5, 91)  # of the log inverse temperature
MEANS, SPREADS = (x.ravel() for x in np.meshgrid(VALUES[20:70], np.linspace(0.02, 2, 50)))
PRIOR = stats.norm.pdf(MEANS, 0.5, 0.5) * stats.halfnorm.pdf(SPREADS, 0, 0.5)
POPULATIONS = special.softmax(stats.norm.logpdf(VALUES, MEANS[:, None], SPREADS[:, None]), axis=1)


def reference_scores(data, **parameters):
    """The log-likelihood of each row of the trials."""
    scores = []
    for _, block in data.frame.sort_values("trial").groupby(["subject", "block"]):
        actions = [None if pd.isna(action) else int(action) - 1 for action in block["action"]]
        stimuli = np.eye(4)[block["stimulus"].astype(int)]
        found = reference.rlwm(stimuli, actions, block["reward"], 3, rl_weight=1, **parameters)
        scores.append(pd.Series(found, block.index))
    return pd.concat(scores).reindex(data.frame.index)


class Exact:
    """The hierarchical posterior of `MODEL`, on a grid."""

    def __init__(self, data):
        coarse = VALUES[::5]
        scores = [reference_scores(data, **FIXED, inverse_temperature=np.exp(x)) for x in coarse]
        is_answered = data.frame["action"].notna()
        spline = interpolate.CubicSpline(coarse, np.array(scores)[:, is_answered])
        self.scores = pd.DataFrame(spline(VALUES).T, data.frame.index[is_answered])
        self.data = data

    def likelihood(self, data):
        """As (subject, value)."""
        frame = data.frame.loc[self.scores.index]
        sums = self.scores.mul(frame["scored"], axis=0).groupby(frame["subject"]).sum()
        return np.exp(sums.loc[list(data.subjects)].to_numpy())

    def population(self, likelihood):
        posterior = PRIOR * (likelihood @ POPULATIONS.T).prod(axis=0)
        return posterior / posterior.sum()

    def log_evidence(self, subject, given):
        likelihood = self.likelihood(self.data)
        return np.log(self.population(likelihood[given]) @ POPULATIONS @ likelihood[subject])

    def fit(self, model, data, seed=0, **_):
        likelihood, rng = self.likelihood(data), np.random.default_rng(seed)
        drawn = rng.choice(len(PRIOR), 2000, p=self.population(likelihood))
        below = (POPULATIONS[drawn, None] * likelihood).cumsum(axis=-1)
        values = VALUES[(below < rng.random((2000, 6, 1)) * below[..., -1:]).sum(axis=-1)]
        mean, spread = MEANS[drawn, None], SPREADS[drawn, None]
        draws = Draws(mean, spread, (values - mean)[..., None], None)
        statistics = xr.Dataset({"diverging": (["chain", "draw"], np.zeros((2, 1000), bool))})
        return Fit(Hierarchy(model, data), draws, statistics, Settings(1000, 1, 2, seed, 0.8))


@pytest.fixture(scope="module")
def exact(data):
    return Exact(data)


@pytest.fixture
def refits(monkeypatch, fake_fit):
    """Replaces the sampler, and collects the fits that it was asked for."""
    made = []

    def fit(model, data, **_):
        made.append(fake_fit(model, data, seed=len(made)))
        return made[-1]

    monkeypatch.setattr(fitting, "fit", fit)
    return made


def test_evidence_is_that_given_the_other_subjects(exact, data):
    result = bc.select_models({"RL": exact.fit(MODEL, data)}, n_samples=40_000)
    everyone = np.arange(6)
    expected = [exact.log_evidence(subject, everyone != subject) for subject in everyone]
    counted_twice = [exact.log_evidence(subject, everyone) for subject in everyone]
    error = result.mc_error["RL"]
    assert (abs(result.log_evidence["RL"] - expected) < 3.5 * error).all()
    assert ((counted_twice - result.log_evidence["RL"]) / error).mean() > 3.5


def test_held_out_subjects_equal_quadrature(exact, data, monkeypatch):
    monkeypatch.setattr(fitting, "fit", exact.fit)
    result = bc.cross_validate(MODEL, data, by="subject", folds=3)
    fold = result.elpd_i["fold"].to_numpy()
    expected = [exact.log_evidence(subject, fold != fold[subject]) for subject in range(6)]
    assert list(result.elpd_i["subject"]) == list(data.subjects)
    assert (abs(result.elpd_i - expected) < 3.5 * result.mc_error_i).all()
    assert result.mc_error < 0.2


def test_held_out_blocks_equal_quadrature(exact, data, monkeypatch):
    monkeypatch.setattr(fitting, "fit", exact.fit)
    found = bc.cross_validate(MODEL, data, folds=3).elpd_i.to_dataframe().set_index("row")
    assert set(found.index) == set(data.frame.dropna().query("scored").index)
    for _, held_out in found.groupby("fold"):
        is_kept = data.frame["scored"] & ~data.frame.index.isin(held_out.index)
        likelihood = exact.likelihood(replace(data, frame=data.frame.assign(scored=is_kept)))
        for name, trials in held_out.groupby("subject"):
            is_own = np.array(data.subjects) == name
            posterior = exact.population(likelihood[~is_own]) @ POPULATIONS * likelihood[is_own][0]
            expected = np.exp(exact.scores.loc[trials.index]) @ posterior / posterior.sum()
            np.testing.assert_allclose(np.exp(trials["elpd_i"]), expected, atol=0.01)


def test_correlated_effects_on_one_part_equal_quadrature(gaze_fit, fake_fit):
    data, fixed = gaze_fit.data, {"access_cost": 0.1, "novelty_bias": 1, "refixation_penalty": 0}
    fit = fake_fit(bc.RLAttn(**fixed, correlated=True), data)
    mean, spread, correlation = np.array([-1, 0.5]), np.array([0.9, 0.4]), np.eye(2)
    correlation[0, 1] = correlation[1, 0] = -0.7
    same = np.zeros(20, int)
    population = Draws(mean[None], spread[None], np.zeros((1, 6, 2)), correlation[None])[same]
    found = subject_evidence(
        fit.hierarchy,
        fit.scorer,
        ("choice",),
        range(6),
        population=population,
        guide=fit.draws,
        n_samples=4000,
        seed=0,
    )

    nodes, weights = special.roots_hermitenorm(20)
    root, expected = np.linalg.cholesky(correlation * np.outer(spread, spread)), 0
    for point in np.ndindex(20, 20):
        values = np.repeat(mean + root @ nodes[list(point)], 6)
        scores = np.nan_to_num(fit.scorer.log_likelihood(values, ["choice"]))
        weight = weights[list(point)].prod() / (2 * np.pi)
        expected += weight * np.exp(np.bincount(data.timeline.subject, scores))
    np.testing.assert_allclose(np.exp([x.log_evidence for x in found]), expected, rtol=0.05)


@pytest.mark.parametrize("by", ["block", "subject"])
def test_held_out_choices_cannot_reach_the_fit_that_scores_them(table, data, refits, by):
    result = bc.cross_validate(bc.RL(), data, by=by, folds=2, n_samples=100)
    held_out = result.elpd_i.to_dataframe().reset_index().query("fold == 0")
    keys = ["subject", "block"] if by == "block" else ["subject"]
    is_held_out = data.frame.set_index(keys).index.isin(held_out.set_index(keys).index)
    changed = table.copy()
    changed.loc[is_held_out, "action"] = table["action"] % 3 + 1
    changed.loc[is_held_out, "reward"] = 1 - table["reward"]
    bc.cross_validate(bc.RL(), bc.read_trials(changed), by=by, folds=2, n_samples=100)

    values = refits[0].hierarchy.values(refits[0].draws, 0)
    seen = [np.concatenate(fit.scorer.program.with_gradient(values)) for fit in refits]
    np.testing.assert_array_equal(seen[0], seen[2])
    assert not np.allclose(seen[1], seen[3])


def test_folds_share_out_each_subjects_blocks(data):
    timeline = data.timeline
    counts = pd.crosstab(
        *(x[timeline.starts[:-1]] for x in (timeline.subject, assign_folds(data, "block", 3)))
    )
    assert counts.to_numpy().max() == 1
    assert sorted(counts.sum()) == [5, 6, 6]
    assert assign_folds(data, "subject", 50).max() == 5


@pytest.mark.parametrize("by", ["block", "subject"])
def test_results_are_compared_on_shared_parts(fits, gaze_fit, refits, by):
    results = {
        name: bc.cross_validate(fit, by=by, folds=2, n_samples=100)
        for name, fit in {"RLAttn": gaze_fit, "RL": fits["a"]}.items()
    }
    table, choices = bc.compare(results), results["RLAttn"].by_parts["choice",]
    assert table.loc["RLAttn", "elpd"] == choices.elpd > results["RLAttn"].elpd
    gaps = (choices.elpd_i - results["RL"].elpd_i).to_dataframe().groupby("subject")["elpd_i"].sum()
    assert table["dse_subject"].iloc[1] == pytest.approx(np.sqrt(6) * gaps.std())
    assert ("mc_error" in table) == (by == "subject")
    assert not table["converged"].any()
    by_group = bc.differences(results, by="group").xs("RL", level="model")
    assert by_group[["elpd", "n_trials"]].sum().tolist() == pytest.approx(
        table.loc["RL", ["elpd", "n_trials"]].tolist()
    )
    with pytest.raises(bc.InputError, match=f"scored differently .*2-fold by {by}"):
        bc.compare(results | {"fit": fits["a"]})


def test_stacking_survives_scores_that_underflow(fits, refits):
    result = bc.cross_validate(fits["a"], by="subject", folds=2, n_samples=100)
    wins = 2000 * np.array([1, 1, 1, 1, -1, -1])
    results = {
        name: replace(result, elpd_i=result.elpd_i - 5000 + shift, elpd=result.elpd + shift.sum())
        for name, shift in {"a": wins, "b": -wins}.items()
    }
    np.testing.assert_allclose(bc.compare(results)["weight"], [2 / 3, 1 / 3], atol=1e-3)
    assert bc.select_models(results).table["frequency"].tolist() == pytest.approx([5 / 8, 3 / 8])


def test_selection_by_group(data, fits, fake_fit):
    pooled = {name: bc.free(pooled=True) for name in bc.RL().free}
    models = {"a": fits["a"], "pooled": fake_fit(bc.RL(**pooled), data)}
    overall, result = (bc.select_models(models, by, n_samples=400) for by in (None, "group"))
    pd.testing.assert_frame_equal(overall.log_evidence, result.log_evidence)
    members = ["s8", "s10", "s11"]
    alone = Frequencies.fit(result.log_evidence.loc[members].to_numpy())
    assert result.table.loc[("<b>a</b>", "a"), "exceedance"] == pytest.approx(alone.exceedance[0])
    np.testing.assert_allclose(result.attribution.loc[members], alone.attribution)
    assert "<b>" not in result._repr_html_()
    assert "did not converge" in str(result)


def test_groups_that_use_different_models_are_told_apart(fits, refits):
    result = bc.cross_validate(fits["a"], by="subject", folds=2, n_samples=100)
    wins = 50 * np.where(result.elpd_i["subject"].isin(["s8", "s10", "s11"]), 1, -1)
    results = {"a": result, "b": replace(result, elpd_i=result.elpd_i + wins)}
    same, different = special.beta(4, 4), special.beta(4, 1) ** 2
    found = bc.select_models(results, by="group").p_same_frequencies
    assert found == pytest.approx(same / (same + different))


def test_bad_input_names_the_fix(table, data, fits):
    one_block = bc.read_trials(table.query("block == 1 and subject == 's8'"))
    for call, message in [
        (lambda: bc.cross_validate(bc.RL()), "a model and its trials"),
        (lambda: bc.cross_validate(fits["a"], by="trial"), "block, subject"),
        (lambda: bc.cross_validate(fits["a"], folds=1), "2 or more"),
        (lambda: bc.cross_validate(bc.RL(), one_block), "more than one scored block"),
        (lambda: bc.cross_validate(bc.RL(), one_block, by="subject"), "at least two"),
        (lambda: bc.select_models(fits, by="half"), "'half' varies within subject"),
        (lambda: bc.select_models(fits, n_samples=0), "100 or more"),
        (lambda: bc.select_models({"a": bc.loo(fits["a"])}), "each subject's evidence"),
    ]:
        with pytest.raises(bc.InputError, match=message):
            call()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayescat.ConvergenceWarning")
def test_the_sampler_reproduces_the_exact_held_out_scores(exact, data):
    result = bc.cross_validate(MODEL, data, by="subject", folds=2, seed=1, progress=False)
    fold = result.elpd_i["fold"].to_numpy()
    expected = [exact.log_evidence(subject, fold != fold[subject]) for subject in range(6)]
    assert (abs(result.elpd_i - expected) < 3.5 * result.mc_error_i).all()


def test_folds_are_sampled_as_the_fit_was_asked_to_be(data, fake_fit, monkeypatch):
    asked = []
    monkeypatch.setattr(fitting, "fit", lambda *x, **options: asked.append(options) or fake_fit(*x))
    fit = fake_fit(MODEL, data)
    fit.options["draws"] = None
    bc.cross_validate(fit, folds=2, tune=7)
    assert [(x["draws"], x["tune"], x["chains"]) for x in asked] == [(None, 7, 2)] * 2
