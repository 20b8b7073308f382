"""A kernel's arguments and working memory: where each table lives."""

from collections.abc import Sequence

from llvmlite import ir
from numba.core import cgutils

from bayescat.engine.elementary import DOUBLE, INTEGER
from bayescat.engine.lanes import LANES
from bayescat.engine.passes import Passes
from bayescat.engine.scalar import Node, Table

ARRAYS = ["values", "weights", "observed", "starts", "steady_slots", "varying_slots", "columns"]
WORK = ["outputs", "gradient", "tape", "heap"]
SIZES = ["n_sequences", "output_stride", "weight_stride", "values_length"]
_LARGEST_ON_STACK = 2048


class Frame:
    """An LLVM function that is being written, with a place for each table of the passes."""

    vector: ir.VectorType | None = None  # the type of the values, where there are several of each

    def __init__(
        self,
        passes: Passes,
        n_lookups: int,
        more_arrays: Sequence[str] = (),
        more_sizes: Sequence[str] = (),
    ) -> None:
        lookups = [f"lookup_{k}" for k in range(n_lookups)]
        arrays = [*ARRAYS, *lookups, *WORK, *more_arrays]
        sizes = [*SIZES, *(f"{lookup}_length" for lookup in lookups), *more_sizes]
        types = [
            (INTEGER if name.endswith(("starts", "slots", "targets")) else DOUBLE).as_pointer()
            for name in arrays
        ]
        signature = ir.FunctionType(INTEGER, types + [INTEGER] * len(sizes))
        function = ir.Function(ir.Module(), signature, "kernel")
        for argument in function.args[: len(arrays)]:
            argument.add_attribute("noalias")
        self.given = dict(zip([*arrays, *sizes], function.args, strict=True))
        self.builder = ir.IRBuilder(function.append_basic_block())
        self._failure = function.append_basic_block()
        ir.IRBuilder(self._failure).ret(INTEGER(1))

        self.tape_columns: dict[str, int] = {}
        self.tape_width = self.heap_size = 0
        self._owned: dict[str, tuple[ir.Value, int]] = {}
        for table in passes.tables:
            self._allocate(table)

    def type_of(self, node: Node) -> ir.Type:
        """That of a number which is worked out one step at a time."""
        return DOUBLE

    def _size(self, table: Table) -> int:
        """In single numbers."""
        return LANES if table.role == "total" else table.size

    def _allocate(self, table: Table) -> None:
        size = self._size(table)
        if table.role == "tape" and table.name not in self.tape_columns:
            self.tape_columns[table.name] = self.tape_width
            self.tape_width += size
        elif table.is_owned and table.name not in self._owned:
            if size <= _LARGEST_ON_STACK:
                pointer = self.builder.alloca(DOUBLE, size)
                pointer.align = 64
            else:
                pointer = self.builder.gep(self.given["heap"], [INTEGER(self.heap_size)])
                self.heap_size += size
            self._owned[table.name] = pointer, size

    def bounds(self, sequence: ir.Value) -> tuple[ir.Value, ir.Value]:
        """A sequence's first step, and its number of steps."""
        builder, starts = self.builder, self.given["starts"]
        first, stop = (
            builder.load(builder.gep(starts, [builder.add(sequence, INTEGER(k))])) for k in (0, 1)
        )
        return first, builder.sub(stop, first)

    def clear(self) -> None:
        for pointer, size in self._owned.values():
            cgutils.memset(self.builder, pointer, INTEGER(8 * size), 0)

    def cell(self, table: Table, row: ir.Value, offset: ir.Value) -> ir.Value:
        builder, given = self.builder, self.given

        def at(
            array: ir.Value, row: ir.Value, stride: int | ir.Value, column: ir.Value
        ) -> ir.Value:
            stride = INTEGER(stride) if isinstance(stride, int) else stride
            return builder.gep(builder.gep(array, [builder.mul(row, stride)]), [column])

        match table.role:
            case "tape":
                # LANES steps of one column stand together, so a vector of steps is one load.
                group, lane = builder.udiv(row, INTEGER(LANES)), builder.urem(row, INTEGER(LANES))
                first = at(given["tape"], group, LANES * self.tape_width, lane)
                return at(
                    first,
                    builder.add(offset, INTEGER(self.tape_columns[table.name])),
                    LANES,
                    INTEGER(0),
                )
            case "output":
                return at(given["outputs"], INTEGER(int(table.name)), given["output_stride"], row)
            case "step" | "steady":
                return at(given[table.name], row, self.stride(table), offset)
        array = self._owned[table.name][0] if table.name in self._owned else given[table.name]
        return builder.gep(array, [offset])

    def stride(self, table: Table) -> ir.Value:
        """The distance between the rows of successive steps or sequences."""
        return self.given["weight_stride"] if table.name == "weights" else INTEGER(table.size)

    def length(self, table: Table) -> ir.Value:
        return self.given[f"{table.name}_length"]

    def fail_if(self, condition: ir.Value) -> None:
        onward = self.builder.append_basic_block()
        self.builder.cbranch(condition, self._failure, onward)
        self.builder.position_at_end(onward)
