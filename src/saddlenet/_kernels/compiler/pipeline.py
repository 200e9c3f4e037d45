"""Numba's compiler, with flags settled before typing and our lowering in place of its own.

The lowering turns a statement on wide vectors into one loop. An entrywise result that is used once
stays a `Formula`, and so does a field that is only read. The operation that uses it takes it into
its own loop. A formula is worked out before anything that could change what it reads. A function
that changes nothing never needs a copy of a field, and its callers lend it theirs.

An entry point is compiled in full. A helper is only ever inlined, so it gets no machine code.
"""

import gc
from collections import Counter
from typing import Any

from llvmlite import binding
from numba.core import (
    cgutils,
    compiler,
    compiler_machinery,
    ir,
    ir_utils,
    lowering,
    typed_passes,
    types,
    untyped_passes,
)
from numba.core.codegen import JITCodeLibrary

from saddlenet._kernels.compiler.emit import (
    DOUBLE,
    Kind,
    Value,
)
from saddlenet._kernels.compiler.pool import Pooled, close_pool, open_pool
from saddlenet._kernels.compiler.vectors import Formula, InMemory, InRegisters, Vector

Step = Any  # a statement of Numba's intermediate code
ON_FORMULAS: set[object] = {len}  # functions whose lowering takes formulas
_STORES = (ir.SetAttr, ir.SetItem, ir.StaticSetItem)
_VALUES = (types.Number, types.Boolean, Vector, types.Function, types.Dispatcher)


class FusingLower(lowering.Lower):  # type: ignore[misc]
    def init(self) -> None:
        super().init()
        self.formulas: dict[str, Formula] = {}
        self.kept: list[str] = []  # deleted variables, which a formula may still read
        self.assignments: Counter[str] = Counter()
        self.mentions: Counter[str] = Counter()
        self.spills: dict[str, Value] = {}  # copies in memory, of vectors that a variable indexes
        steps = [step for block in self.func_ir.blocks.values() for step in block.body]
        for step in steps:
            self.mentions.update({variable.name for variable in step.list_vars()})
            self.assignments.update([step.target.name] if isinstance(step, ir.Assign) else [])
            if _is(step, "getitem") and isinstance(self._type(step.value.value), InRegisters):
                self.spills[step.value.value.name] = None
        result = self.fndesc.restype
        simple = isinstance(result, _VALUES) or result == types.none
        resumes = any(isinstance(kind, types.Generator) for kind in self.fndesc.typemap.values())
        writes = resumes or any(map(self._writes, steps))
        self.pure = self.metadata["pure"] = simple and not writes

    def loadvar(self, name: str) -> Value:
        if name not in self.formulas:
            return super().loadvar(name)
        formula = self.formulas[name]
        if self.builder.fuses:
            return formula
        return self.typeof(name).borrowed(self.builder, formula.operands[0])

    def storevar(self, value: Value, name: str, argidx: int | None = None) -> None:
        if name in self.kept:
            self.kept.remove(name)  # storing releases the old value
        if isinstance(value, Formula):
            self.formulas[name] = value
            if self.assignments[name] > 1 or (self.mentions[name] > 2 and not value.only_reads):
                self._work_out([name])
            return
        if name in self.spills:
            self.typeof(name).store(self.builder, value, self._spill(name))
        super().storevar(value, name, argidx)

    def lower_inst(self, step: Step) -> None:
        builder = self.builder
        builder.fuses = builder.defers = False
        if isinstance(step, ir.Del):
            if self.formulas.pop(step.value, None) is None:
                self.kept.append(step.value)
        else:
            fuses = self._takes_formulas(step)
            if self.formulas:
                self._make_way(step, fuses)
            builder.fuses = fuses
            # A generator keeps only its variables from one turn to the next.
            builder.defers = fuses and isinstance(step, ir.Assign) and not self.generator_info
            builder.spilled = self._spill(step.value.value.name) if _is(step, "getitem") else None
            super().lower_inst(step)
        self._delete_kept()

    def lower_assign(self, kind: Kind, step: Step) -> Value:
        value = super().lower_assign(kind, step)
        if isinstance(kind, InMemory) and not self.pure and self._calls_pure(step):
            return kind.owned(self.builder, value)  # it may be a field that we lent
        return value

    def _make_way(self, step: Step, fuses: bool) -> None:
        """Work out the formulas that cannot wait past this step."""
        used = {variable.name for variable in step.list_vars()}
        releases = isinstance(step, ir.Assign) and self.assignments[step.target.name] > 1
        if self._writes(step) or (releases and isinstance(self._type(step.target), Pooled)):
            self._work_out([name for name in self.formulas if name not in used])
        if not fuses:
            lent = self._calls_pure(step)
            given = {name: self.formulas[name] for name in self.formulas if name in used}
            self._work_out([name for name in given if not (lent and given[name].only_reads)])
        if step.is_terminator:
            self._work_out(list(self.formulas))
            self._delete_kept()

    def _work_out(self, names: list[str]) -> None:
        for name in names:
            kind, formula = self.typeof(name), self.formulas.pop(name)
            if self.pure and formula.only_reads:
                super().storevar(kind.borrowed(self.builder, formula.operands[0]), name)
            else:
                super().storevar(kind.worked_out(self.builder, formula), name)

    def _delete_kept(self) -> None:
        for name in list(self.kept):
            if not (self.formulas and isinstance(self.typeof(name), Pooled)):
                self.kept.remove(name)
                self.delvar(name)

    def _spill(self, name: str) -> Value:
        if name in self.spills and self.spills[name] is None:
            self.spills[name] = cgutils.alloca_once(self.builder, DOUBLE, self.typeof(name).size)
        return self.spills.get(name)

    def _type(self, variable: ir.Var) -> Kind:
        return self.typeof(variable.name)

    def _takes_formulas(self, step: Step) -> bool:
        if any(isinstance(self._type(each), types.Array) for each in step.list_vars()):
            return False  # an array may be freed or changed before a formula on it is worked out
        if isinstance(step, _STORES):
            return getattr(self._type(step.target), "stores_formulas", False)
        if _is(step, "call"):
            function = self._type(step.value.func)
            return isinstance(function, types.Function) and function.typing_key in ON_FORMULAS
        if _is(step, "getattr", "getitem", "static_getitem"):
            source = self._type(step.value.value)
            return isinstance(source, Vector) or getattr(source, "stores_formulas", False)
        return _is(step, "binop", "inplace_binop", "unary") and step.value.fn in ON_FORMULAS

    def _writes(self, step: Step) -> bool:
        """Whether the step could change a field, or keep a vector for its caller."""
        if not _is(step, "call", "inplace_binop") or self._calls_pure(step):
            return isinstance(step, _STORES)
        return not all(isinstance(self._type(each), _VALUES) for each in step.value.list_vars())

    def _calls_pure(self, step: Step) -> bool:
        if not _is(step, "call"):
            return False
        function, signature = self._type(step.value.func), self.fndesc.calltypes[step.value]
        arguments = signature.args
        if isinstance(function, types.BoundFunction) and hasattr(function.template, "callee"):
            function, arguments = (
                function.template.callee(signature.recvr),
                (signature.recvr, *arguments),
            )
        if not isinstance(function, types.Dispatcher):
            return False
        compiled = function.dispatcher.overloads.get(tuple(arguments))
        return bool(compiled and compiled.metadata and compiled.metadata.get("pure"))


def _is(step: Step, *operations: str) -> bool:
    assigns = isinstance(step, ir.Assign) and isinstance(step.value, ir.Expr)
    return assigns and step.value.op in operations


class EntryLower(FusingLower):
    """An entry point also owns the pool."""

    def pre_lower(self) -> None:
        super().pre_lower()
        open_pool(self.builder)

    def lower_inst(self, step: Step) -> None:
        if isinstance(step, ir.Return):
            close_pool(self.context, self.builder)
        super().lower_inst(step)


class InlinedLibrary(JITCodeLibrary):  # type: ignore[misc]
    """It overrides private methods of Numba's. Where they have gone, compiling is only slower."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        """Callers link to the whole code. Only its variables, which Numba fills in, are loaded."""
        self._finalized = True
        variables = self._get_module_for_linking().global_variables
        shared = (str(each) for each in variables if each.linkage == binding.Linkage.common)
        self._final_module = binding.parse_assembly("\n".join(shared))
        super()._finalize_final_module()


register: Any = compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)


@register
class _SettleFlags(compiler_machinery.FunctionPass):  # type: ignore[misc]
    """Turns `me.flag` into a constant. Numba then drops the dead branch without compiling it.

    Users' code is left alone: a variable that is set only in a dead branch would be undefined.
    """

    _name = "saddlenet_settle_flags"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        if not str(state.func_id.func.__globals__.get("__name__")).startswith("saddlenet."):
            return False
        steps = [step for block in state.func_ir.blocks.values() for step in block.body]
        assignments = [step for step in steps if isinstance(step, ir.Assign)]
        counts = Counter(step.target.name for step in assignments)
        flags = {
            name: getattr(kind, "flags", {})
            for name, kind in zip(state.func_ir.arg_names, state.args, strict=True)
            if counts[name] == 1
        }
        for step in assignments:
            if isinstance(read := step.value, ir.Expr) and read.op == "getattr":
                value = flags.get(read.value.name, {}).get(read.attr)
                step.value = read if value is None else ir.Const(value, read.loc)
        state.func_ir._definitions = ir_utils.build_definitions(state.func_ir.blocks)
        return True


@register
class _LowerEntry(typed_passes.NativeLowering):  # type: ignore[misc]
    _name = "saddlenet_entry_lowering"
    lowering_class = EntryLower


@register
class _LowerHelper(typed_passes.NativeLowering):  # type: ignore[misc]
    _name = "saddlenet_helper_lowering"
    lowering_class = FusingLower

    def run_pass(self, state: Any) -> Any:
        state.library = InlinedLibrary(state.targetctx.codegen(), state.func_id.func_qualname)
        return super().run_pass(state)


class EntryCompiler(compiler.CompilerBase):  # type: ignore[misc]
    lowering: type = _LowerEntry

    def compile_extra(self, function: Any) -> Any:
        collecting = gc.isenabled()
        gc.disable()  # it would take a tenth of the time, and find little
        try:
            return super().compile_extra(function)
        finally:
            if collecting:
                gc.enable()

    def define_pipelines(self) -> list[Any]:
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [
            (self.lowering if step is typed_passes.NativeLowering else step, description)
            for step, description in pipeline.passes
        ]
        pipeline.add_pass_after(_SettleFlags, untyped_passes.InlineClosureLikes)
        pipeline.finalize()
        return [pipeline]


class HelperCompiler(EntryCompiler):
    lowering = _LowerHelper
