"""Assembles the passes into one LLVM function."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256

from llvmlite import ir
from numba.core import cgutils

from bayescat.engine.abreast import Group, can_run_abreast, is_by_step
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
    is_abreast: bool
    heap_size: int
    has_gradient: bool

    @cached_property
    def name(self) -> str:
        return "bayescat_" + sha256(self.text.encode()).hexdigest()[:32]


def assemble(passes: Passes, n_lookups: int) -> KernelCode:
    """The function returns 0, or 1 as soon as an index is out of range."""
    frame, is_abreast = Frame(passes, n_lookups), can_run_abreast(passes)
    builder, given = frame.builder, frame.given
    n_sequences = given["n_sequences"]
    n_alone = builder.urem(n_sequences, INTEGER(LANES)) if is_abreast else n_sequences
    with cgutils.for_range(builder, n_alone) as loop:
        _emit_alone(passes, frame, loop.index)
    if is_abreast:
        with cgutils.for_range_slice(builder, n_alone, n_sequences, INTEGER(LANES)) as (rank, _):
            _emit_abreast(passes, frame, rank)
    builder.ret(INTEGER(0))
    n_taped, n_copied = len(frame.tape_columns), sum(x.size for x in passes.tables if is_by_step(x))
    return KernelCode(
        text=str(builder.module),
        n_lookups=n_lookups,
        n_outputs=passes.n_outputs,
        tape_width=LANES * (n_taped + n_copied) if is_abreast else n_taped,
        is_abreast=is_abreast,
        heap_size=frame.heap_size,
        has_gradient=passes.has_gradient,
    )


def _emit_alone(passes: Passes, frame: Frame, rank: ir.Value) -> None:
    builder, (sequence, first, stop) = frame.builder, frame.sequence(rank)
    length = builder.sub(stop, first)
    with builder.if_then(builder.icmp_signed("<", first, stop)):
        frame.clear()
        once = Emitter(builder, frame, sequence, first, INTEGER(0))

        def at(place: ir.Value, **changes: object) -> Emitter:
            return once.inside(step=builder.add(first, place), place=place, **changes)

        _start(passes, once)
        with cgutils.for_range(builder, length) as loop:
            at(loop.index).run(passes.forward)
        with cgutils.for_range_slice(builder, INTEGER(0), length, INTEGER(LANES)) as (place, _):
            real_lanes = first_lanes(builder, builder.sub(length, place))
            at(place, taped=passes.taped, real_lanes=real_lanes).run(passes.parallel)
        with _last_first(builder, length) as place:
            at(place, taped=passes.taped).run(passes.backward)
        once.run(passes.finish)


def _emit_abreast(passes: Passes, frame: Frame, rank: ir.Value) -> None:
    builder = frame.builder
    members = [frame.sequence(builder.add(rank, INTEGER(k))) for k in range(LANES)]
    group = Group(frame, members)
    once = group.gather(passes.tables)
    with builder.if_then(builder.icmp_signed(">", group.length, INTEGER(0))):
        _start(passes, once)
        with cgutils.for_range(builder, group.length) as loop:
            once.inside(**group.at(loop.index)).run(passes.forward)
        with cgutils.for_range(builder, group.length) as loop:
            once.inside(**group.at(loop.index), taped=passes.taped).run(passes.parallel)
        with _last_first(builder, group.length) as place:
            once.inside(**group.at(place), taped=passes.taped).run(passes.backward)
        once.run(passes.finish)
        group.scatter()


def _start(passes: Passes, once: Emitter) -> None:
    once.run(passes.start)
    # Later passes keep what is steady, and find the rest on the tape.
    once.known = {node: value for node, value in once.known.items() if "step" not in node.reads}


@contextmanager
def _last_first(builder: ir.IRBuilder, length: ir.Value) -> Iterator[ir.Value]:
    with cgutils.for_range(builder, length) as loop:
        yield builder.sub(builder.sub(length, INTEGER(1)), loop.index)
