from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import bayescat as bc
from bayescat.comparison.ranking import stacking_weights


def pointwise(fits, criterion=bc.loo):
    """The trials that were scored, with a column of scores for each model."""
    scores = {
        name: criterion(fit).elpd_i.to_dataframe().set_index("row")["elpd_i"]
        for name, fit in fits.items()
    }
    return next(iter(fits.values())).data.frame.join(pd.DataFrame(scores), how="inner")


def clustered(trials, model, best):
    subjects = trials["subject"]
    sums = [(trials[model] - trials[best])[subjects == name].sum() for name in set(subjects)]
    return np.sqrt(len(sums)) * np.std(sums, ddof=1)


@pytest.mark.parametrize("ic", ["loo", "waic"])
def test_the_table_equals_plain_sums(fits, ic):
    trials, table = pointwise(fits, getattr(bc, ic)), bc.compare(fits, ic=ic)
    totals = trials[list(fits)].sum().sort_values(ascending=False)
    assert list(table.index) == list(totals.index) != list(fits)
    np.testing.assert_allclose(table["elpd_diff"], totals - totals.max(), atol=1e-9)
    expected = [clustered(trials, name, totals.index[0]) for name in totals.index]
    np.testing.assert_allclose(table["dse_subject"], expected)
    np.testing.assert_allclose(table["likelihood_per_trial"], np.exp(totals / len(trials)))
    np.testing.assert_allclose(table["chance"], 1 / 3)
    assert set(table["criterion"]) == {ic}


def test_unreliable_trials_and_sampling_are_marked(data, fits, fake_fit):
    wild = fake_fit(bc.RL(), data)
    wild.draws.subject_effect[:] *= 8
    wild.settings = replace(wild.settings, draws=51)
    mixed = fake_fit(bc.RL(), data, draws=500)
    table = bc.compare({"short": fits["a"], "wild": wild, "mixed": mixed})
    k = bc.loo(wild).pareto_k
    assert table.loc["wild", "pareto_k_very_bad"] == (k > 1).sum() > 0
    assert table.loc["wild", "pareto_k_bad"] == (k > 0.5).sum() - (k > 1).sum() > 0
    assert list(table.index[table["converged"]]) == ["mixed"]
    assert list(table.index[table["partial"]]) == ["wild"]


@pytest.mark.parametrize("by", ["subject", "half", ["group", "block"]])
def test_differences_equal_plain_sums(fits, by):
    trials, table = pointwise(fits), bc.differences(fits, by=by)
    best = bc.compare(fits).index[0]
    assert len(table) == 3 * trials.groupby(by).ngroups
    for level, some in trials.groupby(by):
        rows = table.xs(level)
        for name in fits:
            gap, row = some[name] - some[best], rows.loc[name]
            assert row["elpd_diff"] == pytest.approx(gap.sum())
            assert row["dse"] == pytest.approx(np.sqrt(len(gap) * np.var(gap)))
            assert (row["n_trials"], row["n_subjects"]) == (len(some), some["subject"].nunique())
            if by != "subject":
                assert row["dse_subject"] == pytest.approx(clustered(some, name, best))
        assert list(rows.index[rows["best"]]) == [some[list(fits)].sum().idxmax()]


def test_empty_cells_are_a_level_of_their_own(table, fits, fake_fit):
    cued = bc.read_trials(table.assign(cue=table["half"].where(table["block"] > 1)))
    models = {"a": fits["a"], "b": fake_fit(bc.RL(), cued, seed=1)}
    totals = bc.differences(models, by="cue")["elpd"].groupby("model").sum()
    np.testing.assert_allclose(totals, bc.compare(models)["elpd"].sort_index())


def test_no_mixture_beats_the_stacking_weights():
    rng = np.random.default_rng(0)
    scores = rng.normal([[0], [-5], [-40], [-300]], 30, (4, 80))
    density = np.exp(scores - scores.max(axis=0))
    weights = stacking_weights(density)
    rivals = 0.99 * weights + 0.01 * rng.dirichlet(np.ones(4), 500)
    assert weights.sum() == pytest.approx(1)
    assert np.log(weights @ density).sum() > np.log(rivals @ density).sum(axis=1).max() - 1e-4


def test_one_model_and_one_subject(table, fits, fake_fit):
    alone = bc.compare(fits["a"]).loc["RL"]
    assert (alone["dse_subject"], alone["weight"]) == pytest.approx((0, 1))
    one = bc.read_trials(table[table["subject"] == "s8"])
    ranking = bc.compare({name: fake_fit(bc.RL(), one, seed=k) for k, name in enumerate("ab")})
    np.testing.assert_array_equal(ranking["dse_subject"], [0, np.nan])


def test_models_meet_on_the_parts_that_all_score(fits, gaze_fit):
    models = {"RLAttn": gaze_fit, "RL": fits["a"]}
    table = bc.compare(models)
    assert set(table["parts"]) == {"choice"}
    assert table.loc["RLAttn", "elpd"] == bc.loo(gaze_fit, "choice").elpd
    both = bc.compare({"RLAttn": gaze_fit}).iloc[0]
    assert both["parts"] == "gaze + choice"
    assert both["chance"] == pytest.approx(3.0**-4)  # two looks, "decide" and a choice
    with pytest.raises(bc.InputError, match=r"'RL' scores 'choice', so .* on 'gaze'"):
        bc.compare(models, part="gaze")
    with pytest.raises(bc.InputError, match="sums the parts 'gaze', 'choice'"):
        bc.compare({name: bc.loo(fit) for name, fit in models.items()})


def test_other_fixations_matter_only_to_gaze(table, looks, gaze_fit, fake_fit):
    swapped = looks.assign(order=3 - looks["order"])
    data = bc.read_trials(table, features=["colour", "shape"], fixations=swapped)
    models = {"a": gaze_fit, "b": fake_fit(bc.RLAttn(), data)}
    with pytest.raises(bc.InputError, match="the fixations differ"):
        bc.compare(models)
    assert len(bc.compare(models, part="choice")) == 2


def test_the_same_trials_read_otherwise_are_accepted(table, fits, fake_fit):
    reordered = bc.read_trials(table.sort_index().reset_index(drop=True).drop(columns="half"))
    ranking = bc.compare({"a": fits["a"], "again": fake_fit(bc.RL(), reordered)})
    np.testing.assert_allclose(ranking[["elpd_diff", "dse"]], 0, atol=1e-9)
    answered = table[table["trial"] == 1].dropna()[["subject", "block"]].merge(table)
    readings = bc.read_trials(answered), bc.read_trials(answered.dropna().astype({"action": int}))
    assert len(bc.compare({k: fake_fit(bc.RL(), data) for k, data in enumerate(readings)})) == 2
    graded = table.assign(reward=table["reward"] * 10 + table["block"])
    readings = bc.read_trials(graded), bc.read_trials(graded, high_above=5)
    assert len(bc.compare({k: fake_fit(bc.RL(), data) for k, data in enumerate(readings)})) == 2


def moved_exclusion(table):
    answered = table.dropna().sort_values(["subject", "block", "trial"])
    swapped = answered.drop_duplicates("scored").index
    return table.assign(scored=table["scored"] ^ table.index.isin(swapped))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (moved_exclusion, r"only 'a' scores 1 trial \(first: subject 's10'.*only 'b' scores 1 "),
        (lambda t: t.replace({"subject": {"s13": "s14"}}), "only 'b' scores .* subject 's14'"),
        (lambda t: t[t["block"] > 1], "only 'a' scores .* block '1'"),
        (lambda t: t.assign(action=t["action"] % 3 + 1), "the actions differ"),
        (lambda t: t.assign(reward=1 - t["reward"]), "the rewards differ"),
        (lambda t: t.assign(reward=t["reward"] * (t["block"] > 1)), "the rewards differ"),
    ],
)
def test_different_trials_are_refused(table, fits, fake_fit, change, message):
    models = {"a": fits["a"], "b": fake_fit(bc.RL(), bc.read_trials(change(table)))}
    for function in bc.compare, bc.differences, bc.select_models:
        with pytest.raises(bc.InputError, match=message):
            function(models)


def test_bad_input_names_the_fix(fits):
    for call, message in [
        (lambda: bc.compare({}), "by name"),
        (lambda: bc.compare({"RL": bc.RL()}), r"Pass a result of bc\.fit"),
        (lambda: bc.compare(list(fits.values())), "share names"),
        (lambda: bc.compare(fits, ic="aic"), "Did you mean 'waic'"),
        (lambda: bc.compare({"a": fits["a"], "b": bc.waic(fits["b"])}), "scored differently"),
        (lambda: bc.differences(fits, by="grup"), "Did you mean 'group'"),
    ]:
        with pytest.raises(bc.InputError, match=message):
            call()


def test_fits_passed_one_by_one_are_shown_the_right_call(fits):
    with pytest.raises(bc.InputError, match="together and by name"):
        bc.compare(fits["a"], fits["b"])


def test_a_printed_table_hides_no_column(fits):
    tables = bc.compare(fits), bc.differences(fits, "group"), fits["a"].subjects(by="group")
    with pd.option_context("display.max_columns", 4):
        for table in tables:
            assert "..." in repr(pd.DataFrame(table.head()))
            for shown in repr(table.round(2)), table._repr_html_():
                assert all(column in shown for column in table)
    with pd.option_context("display.max_columns", None):
        assert "..." not in repr(tables[0].reindex(columns=range(50)))
