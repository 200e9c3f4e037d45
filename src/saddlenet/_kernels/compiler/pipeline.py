"""Numba's compiler, with our lowering in place of its own, and flags settled before typing.

An entry point is compiled in full. A helper is only ever inlined, so it gets no machine code.
"""

import gc
from collections import Counter
from typing import Any

from llvmlite import binding
from numba.core import compiler, compiler_machinery, ir, ir_utils, typed_passes, untyped_passes
from numba.core.codegen import JITCodeLibrary

from saddlenet._kernels.compiler.fusion import EntryLower, FusingLower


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
