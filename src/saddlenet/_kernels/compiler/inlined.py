"""Spares a helper the optimising and the machine code that only its entry point needs.

This overrides private methods of Numba's. Where they have gone, compiling is only slower.
"""

from llvmlite import binding
from numba.core.codegen import JITCodeLibrary


class InlinedLibrary(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        """Callers link to the whole code. Only its variables, which Numba fills in, are loaded."""
        self._finalized = True
        variables = self._get_module_for_linking().global_variables
        shared = (str(each) for each in variables if each.linkage == binding.Linkage.common)
        self._final_module = binding.parse_assembly("\n".join(shared))
        super()._finalize_final_module()
