"""Every operation that a kernel can hold, against PyTensor's own value and gradient."""

import functools

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.compile import Mode
from scipy import special

from bayescat.engine import Batch, Sequences, native

pytestmark = pytest.mark.filterwarnings("error::bayescat.SlowModelWarning")

OPERATIONS = {
    "arithmetic": lambda v: (v[0] * v[1] - v[2]) / (1 + v[0] ** 2) + -v[1] + pt.reciprocal(v[2]),
    "rounding": lambda v: v[0] // 0.3 + v[1] % 0.4 + pt.floor(v[2]) * pt.ceil(v[0]) * v[1],
    "powers": lambda v: abs(v[0]) ** v[1] + pt.sqrt(abs(v[2])) * pt.sign(v[1]) + pt.sqr(v[0]),
    "limits": lambda v: pt.clip(v[0], -0.5, 0.5) + pt.maximum(v[1], v[2]) * pt.minimum(v[0], 0),
    "logarithms": lambda v: pt.log(abs(v[0])) + pt.log2(abs(v[1])) + pt.log1p(pt.exp(v[2])),
    "sigmoids": lambda v: pt.sigmoid(v[0]) + pt.softplus(v[1]) * pt.tanh(v[2]),
    "waves": lambda v: pt.sin(9 * v[0]) + pt.cos(20 * v[1]) * pt.sin(v[2]),
    "tails": lambda v: pt.erfc(2 * v[0]) + pt.erfcx(v[1]) + pt.log(pt.erfcx(5 * v[2] ** 2)),
    "softmaxes": lambda v: (
        pt.special.softmax(v, axis=-1)[0] * pt.special.log_softmax(v, axis=-1)[1] + pt.logsumexp(v)
    ),
    "logic": lambda v: pt.switch(
        (v[0] > 0) & ~(v[1] <= v[2]) | pt.isnan(v[0]), v[1], v[2] * (v[0] >= 1)
    ),
    "reductions": lambda v: v.sum() + v.prod() + v.max() * v.min() + v.mean() + v @ v,
    "matrices": lambda v: ((v[:, None] * v + pt.eye(3)).T @ pt.arange(3))[1],
    "shapes": lambda v: pt.concatenate([v, v[::-1]]).reshape((2, 3))[1, 1:].sum(),
    "indices": lambda v: (
        v[(v[0] > 0).astype("int64") - 1] * v[(v[1] > 0).astype("int64")].inc(v[2]).prod()
    ),
    "writes": lambda v: v[1:].set(v[0] * 2).sum(),
}


def program_of(function, n_steps, width=3):
    """Each step applies `function` to values of its own."""
    starts = np.append(np.arange(10) ** 2 * n_steps // 100, n_steps)
    sequences = Sequences(starts, np.zeros(n_steps))
    vector = pt.stack([sequences.parameter(np.arange(n_steps) * width + k) for k in range(width)])
    return sequences.trace({}, lambda state: (state, [function(vector)]))


@pytest.mark.usefixtures("uncompiled")
@pytest.mark.parametrize("name", OPERATIONS)
def test_value_and_gradient_equal_pytensors(name):
    rows, vector = np.random.default_rng(0).normal(size=(21, 3)), pt.tensor(shape=(3,))
    output = OPERATIONS[name](vector)
    plain = pytensor.function([vector], [output, pt.grad(output, vector)], mode=Mode("py", None))
    values, gradients = zip(*map(plain, rows), strict=True)
    found = program_of(OPERATIONS[name], len(rows)).with_gradient(rows.ravel())
    np.testing.assert_allclose(found[0], values, rtol=1e-12, atol=1e-13)
    np.testing.assert_allclose(found[1], np.ravel(gradients), rtol=1e-11, atol=1e-12)
    in_lanes = Batch(program_of(OPERATIONS[name], 1), np.zeros(1), 1).with_gradient(rows.T)
    np.testing.assert_allclose(in_lanes[0][0], values, rtol=1e-12, atol=1e-13)
    np.testing.assert_allclose(in_lanes[1].T, gradients, rtol=1e-11, atol=1e-12)


def test_steps_share_a_kernel_only_if_they_do_the_same():
    first, again, other = (
        program_of(lambda v, k=k: k * v[0], 10, width=1).kernel_code(gradient=False)
        for k in (2.5, 2.5, 3.5)
    )
    assert first is again
    assert first.name != other.name


@pytest.fixture(params=["host", "generic"])
def processor(request, monkeypatch):
    if request.param == "generic":
        monkeypatch.setenv("NUMBA_CPU_NAME", "generic")
        monkeypatch.setenv("NUMBA_CPU_FEATURES", "")
        monkeypatch.setattr(native, "_compile", functools.cache(native._compile.__wrapped__))


@pytest.mark.usefixtures("processor")
def test_exp_and_log_hold_over_their_whole_range():
    special = [0, -0.0, 1, -1, np.inf, -np.inf, np.nan, 5e-324, 2.2e-308, 1.797e308, 709.78, 709.79]
    inputs = {"exp": np.linspace(-750, 715, 20_001), "log": np.geomspace(1e-322, 1e308, 20_001)}
    for name, x in inputs.items():
        x = np.concatenate([x, special, 1 + np.linspace(-1e-6, 1e-6, 101)])
        (found,) = program_of(lambda v, name=name: getattr(pt, name)(v[0]), len(x), 1).run(x)
        with np.errstate(all="ignore"):
            np.testing.assert_allclose(found, getattr(np, name)(x), rtol=2e-15, atol=1e-306)


@pytest.mark.parametrize("n_sequences", [1, 8])
@pytest.mark.parametrize("index", [4, -5])
def test_an_index_past_the_end_is_an_error_not_a_wild_read(n_sequences, index):
    def cells(*indices):
        sequences = Sequences(3 * np.arange(n_sequences + 1), np.zeros(3 * n_sequences))
        cell = sequences.lookup(np.arange(4.0))[sequences.index(np.tile(indices, n_sequences))]
        return sequences.trace({}, lambda state: (state, [cell])).run(np.zeros(0))[0]

    assert cells(0, -1, 2).tolist() == [0, 3, 2] * n_sequences
    with pytest.raises(IndexError):
        cells(0, -1, index)


@pytest.mark.usefixtures("processor")
@pytest.mark.parametrize("n_vectors", [1, 4, 11])
def test_vectors_in_lanes_give_what_each_gives_alone(n_vectors):
    rng = np.random.default_rng(0)
    starts = np.append(0, np.cumsum([5, 0, 17, 1, 8, 9, 0, 30, 2, 3, 16, 7, 7, 4, 0, 11, 6, 25, 1]))
    n_steps = starts[-1]
    sequences = Sequences(starts, rng.random(n_steps))
    rate = sequences.parameter(np.repeat(rng.integers(3, size=len(starts) - 1), np.diff(starts)))
    gain = sequences.parameter(3 + rng.integers(4, size=n_steps))
    cell = tuple(sequences.index(rng.integers(-n, n, n_steps)) for n in (3, 2))

    def advance(state):
        old = state["table"][cell]
        table = state["table"][cell].inc(rate * (sequences.observed - old))[1, cell[1]].set(old)
        return {"table": table}, [pt.log(sequences.observed) * gain * old]

    program = sequences.trace({"table": rate * pt.ones((3, 2))}, advance)
    values, targets = rng.random((7, n_vectors)), np.arange(n_steps) // 20
    assert program.kernel_code(gradient=True, width=8)
    totals, slopes = Batch(program, targets, targets[-1] + 1).with_gradient(values)
    for k, vector in enumerate(values.T):
        scores, gradient = program.with_gradient(vector)
        np.testing.assert_allclose(totals[:, k], np.bincount(targets, scores), rtol=1e-13)
        np.testing.assert_allclose(slopes[:, k], gradient, rtol=1e-12)


LONG_ROWS = {
    "decay, then a cell": lambda w, x, v, k: (w * v[0])[1, k].set(v[1]),
    "a cell, then all from all": lambda w, x, v, k: pt.tanh(w[0, k].inc(v[0])[::-1] * x + v[1]),
    "error times activation": lambda w, x, v, k: (
        w + v[0] * (1 - w @ x)[:, None] * pt.exp(-v[1] * x)
    ),
    "reversed": lambda w, x, v, k: v[0] * w[:, ::-1] + v[1] * x,
    "one row from the other": lambda w, x, v, k: w[0].inc(v[0] * w[1] ** 2)[1].set(v[1]),
    "normalised": lambda w, x, v, k: pt.special.softmax(v[0] * w + v[1] * x, axis=1),
}


@pytest.mark.usefixtures("uncompiled")
@pytest.mark.filterwarnings("error::bayescat.SlowModelWarning")
@pytest.mark.parametrize("name", LONG_ROWS)
def test_work_on_a_long_axis_is_a_loop_that_equals_the_scan(name):
    rng, length = np.random.default_rng(0), 1100
    sequences = Sequences([0, 4, 7], np.zeros(7))
    v = [sequences.parameter(np.repeat([k, k + 2], [4, 3])) for k in range(2)]
    x = sequences.lookup(rng.random((7, length)))[sequences.index(np.arange(7))] / 30
    k = sequences.index(rng.integers(length, size=7))

    def advance(state):
        output = pt.logsumexp(state["w"][0] * x) + v[1] * (state["w"][1] ** 2 @ x)
        return {"w": LONG_ROWS[name](state["w"], x, v, k)}, [output]

    program, values = sequences.trace({"w": v[0] * pt.ones((2, length))}, advance), rng.random(4)
    scores, slopes = program.scan_function(gradient=True)(values, np.ones(1), *program.data.arrays)
    assert program.kernel_code(gradient=True, width=4)
    in_lanes = Batch(program, np.arange(7), 7).with_gradient(values[:, None])
    for found in program.with_gradient(values), [each[:, 0] for each in in_lanes]:
        np.testing.assert_allclose(found[0], scores, rtol=1e-11)
        np.testing.assert_allclose(found[1], slopes, rtol=1e-9, atol=1e-12)
    np.testing.assert_allclose(program.run(values)[0], scores, rtol=1e-11)


@pytest.mark.filterwarnings("error::bayescat.SlowModelWarning")
def test_erf_and_gammaln_equal_scipys():
    x = np.concatenate([np.linspace(-6.05, 6.05, 121), [1e-9, 170.0, 1e6]])
    slopes = 2 / np.sqrt(np.pi) * np.exp(-(x**2)), special.digamma(x)
    for name, slope in zip(["erf", "gammaln"], slopes, strict=True):
        program = program_of(lambda v, name=name: getattr(pt, name)(v[0]), len(x), 1)
        is_inside = (name == "erf") | (abs(x - x.round()) > 1e-12) | (x > 0.5)
        for found, expected in zip(
            program.with_gradient(x), [getattr(special, name)(x), slope], strict=True
        ):
            np.testing.assert_allclose(
                found[is_inside], expected[is_inside], rtol=1e-11, atol=1e-13
            )
