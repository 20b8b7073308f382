"""A kernel's arguments and working memory: where each table lives."""

from llvmlite import ir
from numba.core import cgutils

from bayescat.engine.elementary import DOUBLE, INTEGER
from bayescat.engine.lanes import LANES
from bayescat.engine.passes import Passes
from bayescat.engine.scalar import Table

ARRAYS = ["values", "weights", "observed", "starts", "steady_slots", "varying_slots", "columns"]
WORK = ["order", "outputs", "gradient", "tape", "heap"]
SIZES = ["n_sequences", "output_stride", "weight_stride", "values_length"]
_LARGEST_ON_STACK = 2048


class Frame:
    """An LLVM function that is being written, with a place for each table of the passes."""

    def __init__(self, passes: Passes, n_lookups: int) -> None:
        lookups = [f"lookup_{k}" for k in range(n_lookups)]
        arrays = [*ARRAYS, *lookups, *WORK]
        sizes = [*SIZES, *(f"{lookup}_length" for lookup in lookups)]
        types = [
            (INTEGER if name.endswith(("starts", "slots", "order")) else DOUBLE).as_pointer()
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
        self.heap_size = 0
        self._owned: dict[str, tuple[ir.Value, int]] = {}
        for table in passes.tables:
            self._allocate(table)

    def _allocate(self, table: Table) -> None:
        if table.role == "tape":
            self.tape_columns.setdefault(table.name, len(self.tape_columns))
        elif table.is_owned and table.name not in self._owned:
            size = LANES if table.role == "total" else table.size
            if size <= _LARGEST_ON_STACK:
                pointer = self.builder.alloca(DOUBLE, size)
                pointer.align = 64
            else:
                pointer = self.builder.gep(self.given["heap"], [INTEGER(self.heap_size)])
                self.heap_size += size
            self._owned[table.name] = pointer, size

    def sequence(self, rank: ir.Value) -> tuple[ir.Value, ir.Value, ir.Value]:
        """The sequence at a place in the order, its first step, and the step after its last."""
        builder, starts = self.builder, self.given["starts"]
        sequence = builder.load(builder.gep(self.given["order"], [rank]))
        ends = (builder.gep(starts, [builder.add(sequence, INTEGER(k))]) for k in (0, 1))
        return sequence, *map(builder.load, ends)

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
                first = at(given["tape"], group, LANES * len(self.tape_columns), lane)
                return builder.gep(first, [INTEGER(LANES * self.tape_columns[table.name])])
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
