"""What the page says, and that it says it safely."""

import re
from base64 import b64decode
from dataclasses import replace
from html import escape, unescape
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import bayescat as bc
from bayescat.modelling.description import DescribedModel, describe_model
from bayescat.reporting.verdict import ranked

QUICK = {"n_draws": 3, "by": [], "random_effects": False}


def words(page):
    return unescape(re.sub(r"<[^>]*>", " ", page.path.read_text(encoding="utf-8")))


def test_the_sections_are_in_order_and_nothing_is_fetched(written):
    page = written.path.read_text(encoding="utf-8")
    assert re.findall(r"<h2>(.*?)</h2>", page) == [
        *("Verdict", "Data", "Ranking", "Who is best fitted by what", "Data against predictions"),
        *("Parameters and contrasts", "Diagnostics", "Methods"),
    ]
    assert {link[:5] for link in re.findall(r'(?:src|href)="([^"]*)', page)} == {"data:", "#sect"}
    assert [path.name for path in written.path.parent.iterdir()] == ["report.html"]
    assert "study.csv" in page
    assert "private" not in page


def test_the_verdict_and_tables_give_the_numbers(written, fits, table):
    expected = bc.compare(fits)
    pd.testing.assert_frame_equal(written.tables["ranking"], expected)
    gap, error = expected.loc["$a_1$", ["elpd_diff", "dse_subject"]]
    assert written.verdict.startswith("<b>x</b> predicts best.")
    assert f"leads $a_1$ by {-gap:.1f} (SE {error:.1f})" in written.verdict
    assert "These data are simulated." in written.verdict
    assert f"{expected['elpd'].iloc[0]:.1f}" in words(written)
    assert written.tables["data"].iloc[0].tolist() == [6, len(table), len(table) - 3, 2, 1]
    pointwise = bc.loo(fits["$a_1$"]).elpd_i.to_dataframe().groupby("subject")["elpd_i"].sum()
    by_subject = written.tables["ELPD by subject"]["$a_1$"]
    np.testing.assert_allclose(by_subject, pointwise[by_subject.index])
    assert {"accuracy by repetition and group", "accuracy by delay"} < set(written.tables)
    assert written.tables["selection"].index[0] == "<b>x</b>"


@pytest.mark.parametrize(
    ("errors", "expected"),
    [
        ((4.9, 1), "a predicts best."),
        ((5.1, 1), "a cannot be told apart from b."),
        ((1, 11), "a cannot be told apart from c."),
        ((6, 11), "a cannot be told apart from b and c."),
        ((np.nan, np.nan), "a cannot be told apart from c."),  # one subject: the errors by trial
    ],
)
def test_a_lead_counts_beyond_twice_its_error(errors, expected):
    columns = {"elpd_diff": [0, -10, -20], "dse": [0, 1, 15], "dse_subject": [0, *errors]}
    assert ranked(pd.DataFrame(columns, list("abc"))).startswith(expected)


def test_users_text_stays_text(written, table):
    page = written.path.read_text(encoding="utf-8")
    assert "<b>" not in page
    assert "<script" not in page
    assert all(escape(subject) in page for subject in table["subject"])
    drawn = set()
    for image in re.findall(r'base64,([^"]*)', page):
        tree = ElementTree.fromstring(b64decode(image))
        drawn |= {"".join(node.itertext()) for node in tree.iterfind(".//{*}text")}
    assert {"<b>x</b>", "$a_1$", "=1+1", "../x", "$a_1$, running freely", "group: $a_1$"} < drawn


def test_the_methods_come_from_the_fits(written, fits):
    for fact in [
        "to 177 trials from 6 subjects",
        "4 chains of 400 draws after 321 tuning steps",
        "acceptance of 0.85 and seed 987",
        f"nutpie {fits['$a_1$'].versions['nutpie']}",
        "PSIS-LOO",
        "Every fit met this",
    ]:
        assert fact in written.methods
    page = words(written)
    assert all(line.strip() in page for line in bc.RL.equations.splitlines())
    assert all(cell in page for cell in fits["$a_1$"].model.table().to_numpy().ravel())


def test_a_partial_fit_is_flagged_and_a_twin_is_a_tie(fits, tmp_path):
    whole = fits["<b>x</b>"]
    settings = replace(whole.settings, draws=1000, jumps=True)
    partial = bc.Fit(whole.hierarchy, whole.draws, whole.sample_stats, settings)
    page = bc.report({"whole": whole, "cut": partial}, tmp_path / "a.html", ic="waic", **QUICK)
    assert page.verdict.startswith("The sampling of cut was interrupted")
    assert "cut has not converged" in page.verdict
    assert "whole cannot be told apart from cut" in page.verdict
    assert "400 draws (interrupted)" in page.methods
    assert "seed 987 for whole;" in page.methods
    assert "modes (proposals were fitted to an earlier run) for cut" in page.methods
    assert "WAIC" in page.methods


def test_one_subject_without_a_reward_rule(table, fake_fit, tmp_path):
    alone = table[table["subject"] == "../x"].drop(columns=["correct_action", "group"])
    data = bc.read_trials(alone, actions=[1, 2, 3])
    fits = {name: fake_fit(bc.RL(lapse=0.05), data, seed=k) for k, name in enumerate("ab")}
    page = bc.report(fits, tmp_path / "a.html", n_draws=3)
    assert "There is one subject" in page.verdict
    assert "standard error by trial" in page.verdict
    assert "could not run freely" in words(page)
    assert "one step ahead" in page.methods
    assert not re.search(r"\bnan\b", words(page))
    assert page.figures["stay by delay: a"].axes[0].get_title() == "a, one step ahead"


def test_a_model_without_its_class(fits, tmp_path):
    fit = fits["$a_1$"]
    model = DescribedModel(describe_model(fit.model), "Its class is lost.", 0.0)
    hierarchy = type(fit.hierarchy)(model, fit.data)
    classless = bc.Fit(hierarchy, fit.draws, fit.sample_stats, fit.settings)
    page = bc.report(classless, tmp_path / "a.html")
    assert "no scores and no predictions" in page.verdict
    assert page.tables["contrasts: RL"].shape == (3, 4)
    with pytest.raises(bc.InputError, match=r"'lost' cannot be ranked.*--model-file"):
        bc.report({"kept": fit, "lost": classless}, tmp_path / "b.html")


def test_one_model_of_gaze_alone(fake_fit, tmp_path):
    task = bc.tasks.GazeTask(n_trials=60)
    truth = dict.fromkeys(bc.RLAttn().free, 0.3)
    data = bc.simulate(bc.RLAttn(), task, truth, n_subjects=2, seed=1)
    page = bc.report([fake_fit(bc.RLAttn(), data)], tmp_path / "a.html", n_draws=3)
    assert "RLAttn is the only model" in page.verdict
    assert "gaze and choice" in page.verdict
    assert page.figures["fixations by trial: RLAttn"].axes[0].get_ylabel() == "Fixations per trial"
    assert "bins of 3" in words(page)


@pytest.mark.parametrize(
    ("name", "options", "complaint"),
    [
        ("earlier.nc", {}, "not an HTML file"),
        ("absent/earlier.html", {}, "could not be written"),
        ("earlier.html", {"ic": "aic"}, "no criterion 'aic'"),
        ("earlier.html", {"by": "grup"}, "Did you mean 'group'"),
        ("earlier.html", {"by": "trial"}, "'trial' has 18 values"),
        ("earlier.html", {"held_out": {}}, "cross_validate for each"),
        ("earlier.html", {"reward_rule": "sometimes"}, "not understood"),
    ],
)
def test_a_refusal_leaves_earlier_files_whole(fits, tmp_path, name, options, complaint):
    (earlier := tmp_path / name.split("/")[-1]).write_text("kept")
    with pytest.raises(bc.InputError, match=complaint):
        bc.report(fits, tmp_path / name, overwrite=True, **QUICK | options)
    assert list(tmp_path.iterdir()) == [earlier]
    assert earlier.read_text() == "kept"


@pytest.mark.slow
def test_held_out_scores_stand_beside_loo(fits, fake_fit, tmp_path, monkeypatch):
    def refit(model, data, **_):
        return fake_fit(model, data)

    monkeypatch.setattr("bayescat.sampling.fitting.fit", refit)
    held_out = {name: bc.cross_validate(fit, folds=2) for name, fit in fits.items()}
    page = bc.report(fits, tmp_path / "a.html", held_out=held_out, **QUICK)
    pd.testing.assert_frame_equal(page.tables["held out"], bc.compare(held_out))
    assert "In cross-validation (2-fold by block)" in page.verdict
    assert "A refit of" in page.verdict


@pytest.mark.slow
@pytest.mark.realdata
def test_three_hundred_subjects_stay_under_five_megabytes(real_data, fake_fit, tmp_path):
    data = bc.read_trials(real_data / "master2020" / "trials.csv")
    models = [bc.RL(), bc.WM(), bc.RLWM(), bc.SetSizeRLWM(learning_rate="~ group", decay="~ group")]
    page = bc.report([fake_fit(model, data) for model in models], tmp_path / "a.html", n_draws=10)
    assert len(page.tables["subjects"]) == 300
    assert page.path.stat().st_size < 5e6


def test_only_an_earlier_report_is_replaced_unasked(fits, written, tmp_path):
    (page := tmp_path / "experiment.html").write_text("<html>the task</html>")
    with pytest.raises(bc.InputError, match=r"is not a report.*overwrite=True"):
        bc.report(fits, page, **QUICK)
    assert page.read_text() == "<html>the task</html>"
    page.write_bytes(written.path.read_bytes())
    assert "Again" in bc.report(fits["$a_1$"], page, title="Again", **QUICK).path.read_text()


def test_a_report_holds_no_column_that_the_analysis_did_not_use(table, fake_fit, tmp_path):
    number = pd.factorize(table["subject"])[0]
    private = {
        "email": [f"p{k}@example.org" for k in number],
        "born": np.take(["1961-03-04", "1987-11-30"], number % 2),
        "postcode": 73519 + number,
        "clinic": np.take(["Northgate", "Southfield"], number // 3),
    }
    fit = fake_fit(bc.RL(learning_rate="~ age"), bc.read_trials(table.assign(**private)))
    page = bc.report(fit, tmp_path / "a.html", **QUICK)
    everything = words(page) + "".join(
        [*page.figures, *map(pd.DataFrame.to_csv, page.tables.values())]
    )
    for text in *private, "example.org", "1961-03", "73,519", "73519", "Northgate":
        assert text not in everything
    assert "'age': 6 numbers" in words(page)
    assert "Northgate" in words(bc.report(fit, tmp_path / "a.html", **QUICK | {"by": "clinic"}))


def test_a_subclass_reports_equations_only_if_they_are_its_own(data, fake_fit, tmp_path):
    class Halving:
        def update(self, state, observation, action, reward, p):
            return super().update(state, observation, action, reward / 2, p)

    class Halved(Halving, bc.RL):
        pass

    class Wider(bc.RL):
        parameters = bc.RL.parameters | {"lapse": bc.Parameter("logit")}

    class Stated(Halved):
        equations = "reward / 2"

    assert (Wider.equations, Stated.equations) == (bc.RL.equations, "reward / 2")
    assert type("Further", (Halved,), {}).equations == ""
    page = words(bc.report(fake_fit(Halved(), data), tmp_path / "a.html", **QUICK))
    assert "theta[action]" not in page
    assert "no equations of its own" in page
