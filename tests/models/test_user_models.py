"""The two models of the manual, run as they are printed there, against plain loops."""

import re
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytensor.tensor as pt
import pytest
from cases import random_tables, vectors
from scipy.special import log_softmax

import bayescat as bc
from bayescat.hierarchy import Hierarchy
from bayescat.modelling.scoring import Scorer
from bayescat.modelling.values import bind

pytestmark = pytest.mark.filterwarnings("error::bayescat.SlowModelWarning")


def from_manual(name):
    page = (Path(__file__).parents[2] / "docs" / "writing-a-model.md").read_text()
    namespace = {"bc": bc, "pt": pt, "__name__": "manual"}
    exec(re.search(rf"^class {name}\(.*?\n\n\n", page, re.MULTILINE | re.DOTALL)[0], namespace)
    return namespace[name]


def blocks(tables):
    for _, rows in tables["source"].assign(scored=1).groupby(["subject", "block"]):
        yield rows.dropna(subset="action").astype({"action": int})


def test_gains_and_losses_equal_a_plain_loop():
    tables = random_tables("ids", 3, seed=0, graded=True)
    tables["source"]["scored"] = 1
    p = {"gain_rate": 0.6, "loss_rate": 0.1, "inverse_temperature": 4}
    found = bc.log_likelihood(from_manual("GainLoss")(), bc.read_trials(**tables), p)
    for rows in blocks(tables):
        values = np.zeros((5, 3))
        for row in rows.itertuples():
            assert found[row.Index] == pytest.approx(
                log_softmax(4 * values[row.stimulus])[row.action]
            )
            error = np.nan_to_num(row.reward - values[row.stimulus, row.action])
            values[row.stimulus, row.action] += (0.6 if error > 0 else 0.1) * error


def test_alcove_equals_a_plain_loop_and_has_a_right_gradient():
    tables, model = random_tables("few", 2, seed=0), from_manual("ALCOVE")()
    tables["source"]["scored"] = 1
    data = bc.read_trials(**tables)
    p = {"specificity": 5, "decisiveness": 2, "weight_rate": 0.3, "attention_rate": 0.2}
    found = bc.log_likelihood(model, data, p)
    for rows in blocks(tables):
        shown = tables["source"].merge(rows[["subject", "block"]]).drop_duplicates("stimulus")
        exemplars = np.hstack(vectors(tables, shown))
        weights, attention = np.zeros((2, len(exemplars))), np.full(10, 0.1)
        for x, row in zip(np.hstack(vectors(tables, rows)), rows.itertuples(), strict=True):
            hidden = np.exp(-5 * np.abs(exemplars - x) @ attention)
            out = weights @ hidden
            assert found[row.Index] == pytest.approx(log_softmax(2 * out)[row.action])
            if not np.isnan(row.reward):
                own = out[row.action]
                error = (max(1, own) if row.reward else min(-1, own)) - own
                slope = error * 5 * (weights[row.action] * hidden) @ np.abs(exemplars - x)
                attention = np.maximum(attention - 0.2 * slope, 0)
                weights[row.action] += 0.3 * error * hidden

    hierarchy = Hierarchy(model, data)
    program, values = (
        Scorer(model, data, hierarchy.slots).program,
        np.full(hierarchy.n_values, -0.5),
    )
    steps = 1e-6 * np.eye(len(values))
    slopes = [(program.run(values + h)[0] - program.run(values - h)[0]).sum() / 2e-6 for h in steps]
    np.testing.assert_allclose(program.with_gradient(values)[1], slopes, atol=1e-6)


def test_a_model_of_gaze_reads_a_column_of_the_trials():
    class Cued(bc.RLAttn):
        def policy(self, state, observation, p):
            cued = vars(p) | {"novelty_bias": observation.column("cue")}
            return super().policy(state, observation, SimpleNamespace(**cued))

    frame = bc.tasks.GazeTask(n_trials=16).design(2, seed=1).frame
    frame["cue"] = np.resize([-1.0, 0.0, 3.0], len(frame))
    design = bc.read_trials(
        frame.assign(action=frame["correct_action"], reward=1), features=["f1", "f2", "f3"]
    )
    p = {"learning_rate": 0.2, "reward": 4, "access_cost": 0.1, "refixation_penalty": 1}
    by_cue = design.frame.groupby(["subject", "cue"])["cue"].first()
    cases = (Cued(), p | {"novelty_bias": 0}), (bc.RLAttn(), p | {"novelty_bias": by_cue})
    data, expected = (bc.simulate(model, design, values, seed=1) for model, values in cases)
    assert data.fixations.equals(expected.fixations)
    np.testing.assert_allclose(*(bc.log_likelihood(model, data, values) for model, values in cases))


@pytest.mark.usefixtures("uncompiled")
def test_an_operation_outside_the_list_runs_as_a_scan_and_says_so():
    class Saturating(bc.Model):
        parameters = {"bias": bc.Parameter("identity")}

        def initial_state(self, observation, p):
            return {"total": 0.0}

        def policy(self, state, observation, p):
            return bc.softmax_policy(pt.stack([0, pt.arctan(p.bias * state.total)]))

        def update(self, state, observation, action, reward, p):
            return {"total": state.total + reward}

    tables = random_tables("bandit", 2, seed=0)
    table = tables["source"]
    with pytest.warns(bc.SlowModelWarning, match="plain scan.*[Aa]rc[Tt]an"):
        found = bc.log_likelihood(Saturating(), bc.read_trials(**tables), {"bias": 0.1})
    paid = table["reward"].fillna(0)
    logit = np.arctan(0.1 * (paid.groupby([table["subject"], table["block"]]).cumsum() - paid))
    expected = (table["action"] * logit - np.logaddexp(0, logit)).where(table["scored"] == 1)
    np.testing.assert_allclose(found, expected)


class Q(bc.Model):
    parameters = {"b": bc.Parameter("log")}

    def initial_state(self, o, p):
        return {"Q": pt.zeros(o.n_actions), "n": pt.zeros(o.n_actions)}

    def logits(self, s, p):
        return p.b * s.Q

    def policy(self, s, o, p):
        return bc.softmax_policy(self.logits(s, p))

    def update(self, s, o, a, r, p):
        return {"Q": s.Q[a].inc(0.3 * (r - s.Q[a])), "n": s.n[a].inc(1)}


def variant(**methods):
    return type("Variant", (Q,), methods)()


@pytest.fixture(scope="module")
def four_trials():
    table = pd.DataFrame({"subject": "a", "action": [1, 2, 1, 1], "reward": [1, 0, 1, 1]})
    return bc.read_trials(table)


@pytest.mark.filterwarnings("error::bayescat.SlowModelWarning")
@pytest.mark.parametrize(
    ("logits", "score", "slope"),
    [
        (lambda s, p: p.b * s.Q, -2.671, -0.154),
        (lambda s, p: 5 * s.Q + pt.switch(s.n > 0, p.b / pt.sqrt(s.n), 1), -6.690, -1.070),
        (lambda s, p: p.b * s.Q * pt.prod(s.Q[:0]), -2.671, -0.154),
        (lambda s, p: p.b * pt.maximum(0, s.Q / s.n), np.nan, np.nan),
        (lambda s, p: p.b * pt.maximum(s.Q / s.n, 0), np.nan, np.nan),
    ],
)
def test_edge_cases_in_a_policy_score_as_the_plain_loop_does(four_trials, logits, score, slope):
    scorer, values = bind(variant(logits=staticmethod(logits)), four_trials, {"b": 5})
    scores, gradient = scorer.program.with_gradient(values)
    np.testing.assert_allclose([scores.sum(), *gradient], [score, slope], atol=5e-4)


@pytest.mark.parametrize(
    "policy",
    [
        lambda s, o, p: pt.special.softmax(p.b * s.Q, axis=-1),
        lambda s, o, p: p.b * s.Q - np.log(2),  # right until something is learned
        lambda s, o, p: pt.log(0.9 * pt.special.softmax(p.b * s.Q, axis=-1)),
    ],
)
@pytest.mark.parametrize(
    "call",
    [bc.fit, bc.fit_subjects, bc.build_model, partial(bc.log_likelihood, parameters={"b": 5})],
)
def test_a_policy_that_does_not_sum_to_1_is_never_scored(four_trials, policy, call):
    with pytest.raises(bc.InputError, match=r"Variant.policy do not sum to 1.*softmax_policy"):
        call(variant(policy=staticmethod(policy)), four_trials)


@pytest.mark.parametrize(
    "is_win",
    [
        lambda r: r == 1,
        lambda r: 1.0 if r == 1 else 0.0,
        lambda r: 2 * r != 0,
        lambda r: r in (1, 2),
        lambda r: (np.ones(1) == r) * 1.0,
    ],
)
def test_pythons_equality_on_a_symbol_is_an_error_whose_advice_works(four_trials, is_win):
    def model(is_win):
        def update(self, s, o, a, r, p):
            return {"Q": s.Q[a].inc(0.3 * is_win(r) - 0.3 * s.Q[a])}

        return variant(update=update)

    with pytest.raises(bc.InputError, match=r"pt\.eq"):
        bc.log_likelihood(model(is_win), four_trials, {"b": 5})
    with pytest.raises(bc.InputError, match=r"pt\.eq"):
        bc.simulate(model(is_win), bc.tasks.BanditTask(), {"b": 5})
    scores = bc.log_likelihood(model(lambda r: pt.eq(r, 1)), four_trials, {"b": 5})
    assert scores.sum() == pytest.approx(-2.671, abs=5e-4)
    assert (pt.dscalar() == 1) is False, "outside a model, PyTensor is as it was"


def test_pythons_own_conditions_on_a_symbol_are_refused(four_trials):
    for logits in (lambda s, p: s.Q if p.b > 1 else -s.Q), (lambda s, p: max(p.b, 1) * s.Q):
        with pytest.raises(bc.InputError, match=r"pt\.switch"):
            bc.log_likelihood(variant(logits=staticmethod(logits)), four_trials, {"b": 5})
