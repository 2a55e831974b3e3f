"""A SIMD vector type for numba: `LANES` doubles with `+`, `-` and `*`.

LLVM maps it to the widest registers that the processor has. Code that uses it is
always vectorised, whereas scalar loops depend on alias analysis.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending
from numba.core import types
from numba.extending import models, overload, register_model

from relimp_port.kernels.elimination import PIVOT_FLOOR

LANES = 16

_LLVM_VECTOR = ir.VectorType(ir.DoubleType(), LANES)

intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = extending.intrinsic


class _VectorType(types.Type):  # type: ignore[misc]  # numba has no types.
    def __init__(self) -> None:
        super().__init__(name=f"float64x{LANES}")


_vector_type = _VectorType()


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _LLVM_VECTOR)


def _get_vector_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    offset = builder.mul(arguments[1], arguments[1].type(LANES))
    return builder.bitcast(builder.gep(data, [offset]), _LLVM_VECTOR.as_pointer())


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Read the vector at `index` from a contiguous array."""

    def generate_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(
            _get_vector_pointer(context, builder, signature, arguments), typ=_LLVM_VECTOR, align=8
        )

    return _vector_type(array, types.intp), generate_ir


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Write the vector at `index` of a contiguous array."""

    def generate_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(
            arguments[2], _get_vector_pointer(context, builder, signature, arguments), align=8
        )

    return types.void(array, types.intp, value), generate_ir


@intrinsic
def broadcast(_: Any, number: Any) -> Any:
    """Broadcast `number` to every lane."""

    def generate_ir(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        vector = _LLVM_VECTOR(None)
        for lane in range(LANES):
            vector = builder.insert_element(vector, arguments[0], ir.IntType(32)(lane))
        return vector

    return _vector_type(types.float64), generate_ir


@intrinsic
def invert(_: Any, pivot: Any) -> Any:
    """Return 1 / `pivot`, or 0 in the lanes where `pivot` is at most `PIVOT_FLOOR`."""

    def generate_ir(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        is_above_floor = builder.fcmp_ordered(
            ">", arguments[0], _LLVM_VECTOR([PIVOT_FLOOR] * LANES)
        )
        inverse = builder.fdiv(_LLVM_VECTOR([1.0] * LANES), arguments[0])
        return builder.select(is_above_floor, inverse, _LLVM_VECTOR([0.0] * LANES))

    return _vector_type(pivot), generate_ir


def _define_operator(python_operator: Any, instruction: str) -> None:
    @intrinsic
    def apply_operator(_: Any, left: Any, right: Any) -> Any:
        def generate_ir(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*arguments, flags=["contract"])

        return _vector_type(left, right), generate_ir

    @overload(python_operator, jit_options={"forceinline": True, "no_cpython_wrapper": True})
    def _(left, right):  # type: ignore[no-untyped-def]  # numba compares it with the lambda.
        return (
            (lambda left, right: apply_operator(left, right))
            if left == right == _vector_type
            else None
        )


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
