"""Random steps, built from every operation that a kernel holds, against PyTensor run as written."""

from itertools import pairwise

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.compile import Mode

from bayescat.engine import Sequences

pytestmark = [
    pytest.mark.filterwarnings("error::bayescat.SlowModelWarning"),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
    pytest.mark.usefixtures("uncompiled"),
]

EDGES = [0, 0, 1, -1, 0.1, 2, np.inf, -np.inf, np.nan]
LENGTHS = [1, 2, 3, 1, 2, 2, 1, 2, 3] * 2


def unsigned(x):
    """PyTensor leaves the sign of a zero open, which a division would turn into an infinity's."""
    return pt.switch(pt.eq(x, 0), 0.0, x)


def whole(x):
    return pt.switch(abs(x) < 100, 3 * x, 0).astype("int64")


def position(x):
    return whole(x[0]) % 6 - 3


# Each takes three vectors of three numbers, and gives another.
OPERATIONS = {
    "add": lambda x, y, z: x + y,
    "subtract": lambda x, y, z: x - y,
    "multiply": lambda x, y, z: x * y,
    "mask": lambda x, y, z: x * np.array([1, 0, 2]),
    "divide": lambda x, y, z: x / unsigned(y),
    "reciprocal": lambda x, y, z: pt.reciprocal(unsigned(x)),
    "negate": lambda x, y, z: -x,
    "floor divide": lambda x, y, z: x // unsigned(y),
    "modulo": lambda x, y, z: x % y,
    "whole division": lambda x, y, z: whole(x) // whole(y) + z * (whole(x) % whole(y)),
    "narrow integers": lambda x, y, z: z * (whole(x).astype("int8") * np.int8(50)),
    "single precision": lambda x, y, z: z * pt.floor(x * 1e9).astype("float32"),
    "power": lambda x, y, z: abs(x) ** y,
    "whole power": lambda x, y, z: x**3 + pt.sqr(y) + unsigned(z) ** -1,
    "sqrt": lambda x, y, z: pt.sqrt(unsigned(x)),
    "sign": lambda x, y, z: pt.sign(x) * y,
    "floor and ceil": lambda x, y, z: pt.floor(x) + pt.ceil(y) * z,
    "clip": lambda x, y, z: pt.clip(x, pt.switch(y < 0, y, -0.5), pt.switch(z > 0, z, 0.5)),
    "maximum": lambda x, y, z: pt.maximum(x, y),
    "minimum": lambda x, y, z: pt.minimum(x, y),
    "exp": lambda x, y, z: pt.exp(x),
    "expm1": lambda x, y, z: pt.expm1(x),
    "log": lambda x, y, z: pt.log(unsigned(x)),
    "log2": lambda x, y, z: pt.log2(unsigned(x)),
    "log1p": lambda x, y, z: pt.log1p(x),
    "log1mexp": lambda x, y, z: pt.log1mexp(unsigned(x)),
    "sigmoid": lambda x, y, z: pt.sigmoid(x),
    "softplus": lambda x, y, z: pt.softplus(x),
    "tanh": lambda x, y, z: pt.tanh(x),
    "softmax": lambda x, y, z: pt.special.softmax(x, axis=-1),
    "log_softmax": lambda x, y, z: pt.special.log_softmax(x, axis=-1),
    "logsumexp": lambda x, y, z: pt.logsumexp(x) + y,
    "logaddexp": lambda x, y, z: pt.logaddexp(x, y),
    "compare": lambda x, y, z: pt.switch((x < y) | (x >= z) & ~(y > z), x, z),
    "equal": lambda x, y, z: pt.switch(pt.eq(x, y), x, z) + pt.neq(x, z) * (y <= z),
    "truth": lambda x, y, z: pt.switch(x, y, z) + x.astype(bool) + pt.all(y) * pt.any(z),
    "isnan": lambda x, y, z: pt.switch(pt.isnan(x) | pt.isinf(y), z, x),
    "guarded": lambda x, y, z: pt.switch(y > 0, x / pt.sqrt(y), z),
    "sum": lambda x, y, z: x.sum() + y,
    "prod": lambda x, y, z: x.prod() + y,
    "mean": lambda x, y, z: x.mean() + y,
    "max": lambda x, y, z: (x + np.array([0, 1e-3, 2e-3])).max() + y,  # ties have a test below
    "min": lambda x, y, z: pt.stack([x, y + 1e-3]).min(axis=0),
    "dot": lambda x, y, z: x @ y + z,
    "matrix": lambda x, y, z: (x[:, None] + pt.eye(3)).T @ y + pt.arange(3),
    "empty": lambda x, y, z: x * y[:0].prod() + z[3:].sum() + pt.all(y[:0]) * 2 + pt.any(y[:0]),
    "empty mean": lambda x, y, z: pt.switch(x > 0, x, y[:0].mean()),
    "empty write": lambda x, y, z: pt.concatenate([x[:0].set(7.0), y[2:1]]),
    "reshape": lambda x, y, z: pt.concatenate([x, y[::-1]]).reshape((3, 2))[:, 1],
    "index": lambda x, y, z: x[position(y)] + z,
    "set": lambda x, y, z: x[position(y)].set(z[1]),
    "inc": lambda x, y, z: x[position(y)].inc(z[1])[1:].inc(y[:2]),
}


def random_step(name, rng):
    """From (state, parameters, data) to the next state and a score, by `name` and three others."""
    names = [name, *rng.choice(list(OPERATIONS), 3).tolist()]
    picks = [(1, 2, 0), *(rng.permutation(n)[:3] for n in (4, 5, 6))]

    def step(*vectors):
        vectors = list(vectors)
        for chosen, pick in zip(names, picks, strict=True):
            result = OPERATIONS[chosen](*(vectors[k] for k in pick))
            vectors.append(pt.specify_shape(result.astype(float), [3]))
        return vectors[-1], vectors[3][0], vectors[-2][1]

    return step, names


def as_written(step, parameters, data, starts, output):
    """The scores by a loop over steps, and their gradient by the chain rule along it."""
    state, own, given, later = (pt.tensor(shape=(3,)) for _ in range(4))
    following, *scores = step(state, own, given)
    total = scores[output] + following @ later
    slopes = pt.grad(total, [state, own], disconnected_inputs="ignore")
    forward, backward = (
        pytensor.function(
            [state, own, given, later], results, mode=Mode("py", None), on_unused_input="ignore"
        )
        for results in ([following, scores[output]], slopes)
    )
    found, gradient = np.empty(len(data)), np.empty(data.shape)
    for first, stop in pairwise(starts):
        states, adjoint = [np.array([0.5, 0, -2])], np.zeros(3)
        for t in range(first, stop):
            after, found[t] = forward(states[-1], parameters[t], data[t], adjoint)
            states.append(after)
        for t in reversed(range(first, stop)):
            adjoint, gradient[t] = backward(states[t - first], parameters[t], data[t], adjoint)
    return found, gradient


def by_kernel(step, parameters, data, starts, output):
    sequences = Sequences(starts, np.zeros(len(data)))
    own = pt.stack([sequences.parameter(np.arange(len(data)) * 3 + k) for k in range(3)])
    given = pt.stack([sequences.column(column) for column in data.T])

    def advance(state):
        following, *scores = step(state["x"], own, given)
        return {"x": following}, [scores[output]]

    program = sequences.trace({"x": pt.constant([0.5, 0, -2])}, advance)
    scores, gradient = program.with_gradient(parameters.ravel())
    return scores, gradient.reshape(parameters.shape)


@pytest.mark.parametrize("name", OPERATIONS)
def test_a_random_step_gives_pytensors_value_and_gradient(name):
    rng = np.random.default_rng([0, *name.encode()])
    (step, names), starts = random_step(name, rng), np.cumsum([0, *LENGTHS])
    inputs = rng.normal(size=(2, starts[-1], 3))
    edge_share = np.repeat(np.resize([0, 0.3, 0.9], len(LENGTHS)), LENGTHS)[:, None]
    inputs = np.where(
        rng.random(inputs.shape) < edge_share, rng.choice(EDGES, inputs.shape), inputs
    )
    for output in 0, 1:
        scores, gradient = by_kernel(step, *inputs, starts, output)
        expected, slopes = as_written(step, *inputs, starts, output)
        np.testing.assert_allclose(scores, expected, rtol=1e-9, atol=1e-12, err_msg=str(names))
        # As written, a branch that was not taken can make a slope NaN. The kernel's is then right.
        has_total = np.repeat(np.isfinite(np.add.reduceat(expected, starts[:-1])), LENGTHS)
        is_defined = np.isfinite(slopes) & has_total[:, None]
        assert is_defined.any() or output == 1
        np.testing.assert_allclose(
            gradient[is_defined], slopes[is_defined], rtol=1e-8, atol=1e-10, err_msg=str(names)
        )


def program_of(function, width):
    sequences = Sequences([0, 1], np.zeros(1))
    vector = pt.stack([sequences.parameter(np.array([k])) for k in range(width)])
    return sequences.trace({}, lambda state: (state, [function(vector)]))


def on_kernel_and_scan(function, values):
    program, values = program_of(function, len(values)), np.array(values, float)
    scan = program.scan_function(gradient=True)
    return program.with_gradient(values), scan(values, np.ones(1), *program.data.arrays)


@pytest.mark.parametrize(
    ("function", "values", "score", "slopes"),
    [
        (lambda v: pt.log(pt.special.softmax(v, axis=-1))[0], [0, 900], -900, [1, -1]),
        (lambda v: pt.log(pt.exp(v) / pt.exp(v).sum())[0], [0, 900], -900, [1, -1]),
        (lambda v: (v - pt.log(pt.exp(v).sum()))[0], [0, 900], -900, [1, -1]),
        (lambda v: pt.log(pt.exp(v[0]) + pt.exp(v[1])), [0, 900], 900, [0, 1]),
        (lambda v: pt.log(pt.sigmoid(v[0])), [-900], -900, [1]),
        (lambda v: pt.log(1 - pt.sigmoid(v[0])), [900], -900, [-1]),
        (lambda v: pt.log(1 / (1 + pt.exp(-v[0]))), [-900], -900, [1]),
        (lambda v: pt.log(1 + pt.exp(v[0])), [900], 900, [1]),
        (lambda v: pt.exp(v[0]) / (1 + pt.exp(v[0])), [900], 1, [0]),
        (lambda v: pt.tanh(v[0]) * 1e20, [1e-20], 1, [1e20]),
        (lambda v: (v[0] * pt.ones(3)).max(), [2], 2, [1]),
        (lambda v: (v[0] * pt.ones((2, 2))).min(), [2], 2, [1]),
        (lambda v: pt.clip(v[0], v[1], v[2]), [1, 2, 0], 2, [0, 1, 0]),
        (lambda v: pt.clip(v[0], v[1], v[2]), [1, np.nan, 2], 1, [1, 0, 0]),
        (lambda v: v[0] // 0.1, [1], 9, [0]),
        (lambda v: v[0] % 0.1, [1], 1 % 0.1, [1]),
    ],
)
def test_kernel_and_scan_give_the_exact_answer_at_an_edge(function, values, score, slopes):
    for scores, gradient in on_kernel_and_scan(function, values):
        np.testing.assert_allclose([*scores, *gradient], [score, *slopes], rtol=1e-14)
