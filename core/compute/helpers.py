"""Functions that only kernels call, compiled as parts of those kernels.

Numba would optimise each function and make machine code of it, with all that it calls, and again
for every function above it. That was half of the time that `dedup` took to compile.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

from numba import types
from numba.core import codegen, compiler, registry
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin


class _Unfinished(codegen.JITCodeLibrary):
    """Code that is only ever linked into other code."""

    attribute: str

    def add_ir_module(self, ir_module: Any) -> None:
        for function in ir_module.functions:
            if not function.is_declaration:
                function.attributes.add(self.attribute)
        super().add_ir_module(ir_module)

    def _optimize_final_module(self) -> None: ...

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Flags(compiler.Flags):
    """Typing compares them 30,000 times, which for Numba's own means all of their 25 options."""

    def __hash__(self) -> int:
        return 0

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Flags) and vars(self) == vars(other)


def helper(function: Callable[..., Any], attribute: str = "optsize") -> Any:
    """It can neither allocate nor return an array, and takes any signed integer as 64 bits.

    It is optimised for size, since LLVM takes long over unrolling loops that gain nothing by it.
    Called from Python, it is the function as written.
    """

    @cache
    def compiled_for(*kinds: Any) -> Any:
        target: Any = registry.cpu_target
        flags: Any = _Flags()
        flags.no_rewrites = flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = (
            True
        )
        flags.nrt, flags.error_model = False, "numpy"
        contexts = target.typing_context, target.target_context
        library = _Unfinished(target.target_context.codegen(), function.__name__)
        library.attribute = attribute
        return compiler.compile_extra(*contexts, function, kinds, None, flags, {}, library)

    class _Typing(AbstractTemplate):
        key = staticmethod(function)

        def generic(self, kinds: Any, _: Any) -> Any:
            return compiled_for(*map(_widened, kinds)).signature

    @lower_builtin(function, types.VarArg(types.Any))
    def _call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        callee = compiled_for(*signature.args)
        context.add_linking_libs([callee.library])
        result = context.call_internal(builder, callee.fndesc, signature, arguments)
        if context.enable_nrt:  # the caller will release what it gets
            context.nrt.incref(builder, signature.return_type, result)
        return result

    infer_global(function, types.Function(_Typing))
    return function


# Optimised for speed, since it has an inner loop or is called in one.
hot_helper = partial(helper, attribute="inlinehint")


def _widened(kind: Any) -> Any:
    kind = types.unliteral(kind)
    return types.int64 if kind in types.signed_domain else kind
