"""Elementary functions of SIMD values. The C library's would run one lane at a time."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba.core import types

from relimp_port.kernels.simd import LANES, intrinsic

_MAX_EXPONENT = 700.0
# Adding this rounds to an integer, and leaves that integer's exponent field in the low bits.
_ROUNDING_OFFSET = 1.5 * 2**52 + 1023
_EXP_SERIES = [1 / math.factorial(power) for power in range(12)]
_ATANH_SERIES = [2 / (2 * power + 1) for power in range(8)]
_CONTRACT = ["contract"]


def _emit_constant(value: float) -> Any:
    return ir.VectorType(ir.DoubleType(), LANES)([value] * LANES)


def _emit_multiply_add(builder: Any, left: Any, right: Any, addend: Any) -> Any:
    return builder.fadd(builder.fmul(left, right, flags=_CONTRACT), addend, flags=_CONTRACT)


def _emit_polynomial(builder: Any, argument: Any, coefficients: Sequence[float]) -> Any:
    result = _emit_constant(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = _emit_multiply_add(builder, result, argument, _emit_constant(coefficient))
    return result


@intrinsic
def compute_exp(_: Any, value: Any) -> Any:
    """Return exp(`value`), clipped at exp(±700), with a relative error near 1e-14."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        clipped = arguments[0]
        for comparison, bound in ((">", _MAX_EXPONENT), ("<", -_MAX_EXPONENT)):
            limit = _emit_constant(bound)
            clipped = builder.select(
                builder.fcmp_ordered(comparison, clipped, limit), limit, clipped
            )
        offset = _emit_constant(_ROUNDING_OFFSET)
        shifted = _emit_multiply_add(builder, clipped, _emit_constant(1 / math.log(2)), offset)
        remainder = _emit_multiply_add(
            builder, builder.fsub(shifted, offset), _emit_constant(-math.log(2)), clipped
        )
        integers = ir.VectorType(ir.IntType(64), LANES)
        exponent = builder.shl(builder.bitcast(shifted, integers), integers([52] * LANES))
        return builder.fmul(
            _emit_polynomial(builder, remainder, _EXP_SERIES),
            builder.bitcast(exponent, clipped.type),
        )

    return value(value), generate


@intrinsic
def compute_mantissa_log(_: Any, value: Any) -> Any:
    """Return log(`value`) for `value` in [1, 2], with an absolute error near 1e-14."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        root = _emit_constant(math.sqrt(2))
        ratio = builder.fdiv(builder.fsub(arguments[0], root), builder.fadd(arguments[0], root))
        series = _emit_polynomial(builder, builder.fmul(ratio, ratio), _ATANH_SERIES)
        return _emit_multiply_add(builder, series, ratio, _emit_constant(math.log(2) / 2))

    return value(value), generate


@intrinsic
def compute_reciprocal(_: Any, value: Any) -> Any:
    """Return 1 / `value`."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.fdiv(_emit_constant(1.0), arguments[0])

    return value(value), generate


@intrinsic
def multiply_by_sign(_: Any, value: Any, source: Any) -> Any:
    """Negate `value` in the lanes where the sign bit of `source` is set."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        integers = ir.VectorType(ir.IntType(64), LANES)
        value_bits, source_bits = (builder.bitcast(argument, integers) for argument in arguments)
        sign_bits = builder.and_(source_bits, integers([1 << 63] * LANES))
        return builder.bitcast(builder.xor(value_bits, sign_bits), arguments[0].type)

    return value(value, source), generate


def _define_reduction(instruction: str) -> Callable[[Any], float]:
    """Combine the lanes in an order that does not depend on the processor."""

    @intrinsic
    def reduce_lanes(_: Any, value: Any) -> Any:
        def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            result = arguments[0]
            while half := result.type.count // 2:
                mask = ir.VectorType(ir.IntType(32), half)
                halves = (
                    builder.shuffle_vector(result, result, mask(list(range(start, start + half))))
                    for start in (0, half)
                )
                result = getattr(builder, instruction)(*halves)
            return builder.extract_element(result, ir.IntType(32)(0))

        return types.float64(value), generate

    return reduce_lanes


sum_lanes = _define_reduction("fadd")
multiply_lanes = _define_reduction("fmul")
