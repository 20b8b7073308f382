"""Assembles the passes into one LLVM function, for one vector of parameter values."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256

from llvmlite import ir
from numba.core import cgutils

from bayescat.engine.elementary import INTEGER
from bayescat.engine.emitter import Emitter
from bayescat.engine.frame import Frame
from bayescat.engine.lanes import LANES, first_lanes
from bayescat.engine.passes import Passes


@dataclass(frozen=True)
class KernelCode:
    """A kernel as LLVM IR, with what a caller must allocate. `native.py` calls it."""

    text: str
    n_lookups: int
    n_outputs: int
    tape_width: int
    heap_size: int
    has_gradient: bool
    n_pointers: int
    n_sizes: int

    @classmethod
    def of(cls, frame: Frame, passes: Passes, n_lookups: int) -> KernelCode:
        """The frame's function, once its loops are written."""
        frame.builder.ret(INTEGER(0))
        n_sizes = sum(argument.type == INTEGER for argument in frame.given.values())
        return cls(
            text=str(frame.builder.module),
            n_lookups=n_lookups,
            n_outputs=passes.n_outputs,
            tape_width=frame.tape_width,
            heap_size=frame.heap_size,
            has_gradient=passes.has_gradient,
            n_pointers=len(frame.given) - n_sizes,
            n_sizes=n_sizes,
        )

    @cached_property
    def name(self) -> str:
        return "bayescat_" + sha256(self.text.encode()).hexdigest()[:32]


def assemble(passes: Passes, n_lookups: int) -> KernelCode:
    """The function returns 0, or 1 as soon as an index is out of range."""
    frame = Frame(passes, n_lookups)
    builder = frame.builder
    with cgutils.for_range(builder, frame.given["n_sequences"]) as sequences:
        first, length = frame.bounds(sequences.index)
        with started(
            passes, Emitter(builder, frame, sequences.index, first, INTEGER(0)), length
        ) as at:
            with cgutils.for_range(builder, length) as loop:
                at(loop.index, taped=passes.rows).run([*passes.opening, *passes.forward])
            with cgutils.for_range_slice(builder, INTEGER(0), length, INTEGER(LANES)) as (place, _):
                real_lanes = first_lanes(builder, builder.sub(length, place))
                at(place, taped=passes.taped, real_lanes=real_lanes).run(passes.parallel)
    return KernelCode.of(frame, passes, n_lookups)


@contextmanager
def started(passes: Passes, once: Emitter, length: ir.Value) -> Iterator[Callable[..., Emitter]]:
    """Wraps a sequence's forward work, and gives the emitter for each place in the sequence."""
    builder = once.builder

    def at(place: ir.Value, **changes: object) -> Emitter:
        return once.inside(step=builder.add(once.step, place), place=place, **changes)

    with builder.if_then(builder.icmp_signed(">", length, INTEGER(0))):
        once.frame.clear()
        once.run(passes.start)
        # Later passes keep what is steady, and find the rest on the tape.
        once.known = {node: value for node, value in once.known.items() if "step" not in node.reads}
        yield at
        with cgutils.for_range(builder, length) as loop:
            last_first = builder.sub(builder.sub(length, INTEGER(1)), loop.index)
            at(last_first, taped=passes.taped | passes.rows).run(passes.backward)
        once.run(passes.finish)
