"""What the kernels share: loads, blocks, and the steps of a term."""

import triton
import triton.language as tl

from fastmetrics.engines.cuda import programs

_CONSTANT, _ADD, _SUBTRACT, _MULTIPLY, _DIVIDE, _BELOW, _UP_TO, _EQUAL, _BOTH = map(
    tl.constexpr, range(programs.EITHER)
)
_EITHER, _ABSOLUTE, _SELECT, _MULTIPLY_ADD, _LOG, _EXP, _ROOT, _LEADING_BITS = map(
    tl.constexpr, range(programs.EITHER, programs.COPY)
)
INFINITY = tl.constexpr(float("inf"))


@triton.jit
def widened(x):
    """As float64. Half precision goes by way of float32."""
    if x.dtype.is_floating() and x.dtype.primitive_bitwidth < 32:
        x = x.to(tl.float32)
    return x.to(tl.float64)


@triton.jit
def _step(
    registers, Constants, CODE: tl.constexpr, A: tl.constexpr, B: tl.constexpr, C: tl.constexpr
):
    if CODE == _CONSTANT:
        value = tl.load(Constants + A)
    elif CODE == _ADD:
        value = registers[A] + registers[B]
    elif CODE == _SUBTRACT:
        value = registers[A] - registers[B]
    elif CODE == _MULTIPLY:
        value = registers[A] * registers[B]
    elif CODE == _DIVIDE:
        value = registers[A] / registers[B]
    elif CODE == _BELOW:
        value = registers[A] < registers[B]
    elif CODE == _UP_TO:
        value = registers[A] <= registers[B]
    elif CODE == _EQUAL:
        value = registers[A] == registers[B]
    elif CODE == _BOTH:
        value = registers[A] & registers[B]
    elif CODE == _EITHER:
        value = registers[A] | registers[B]
    elif CODE == _ABSOLUTE:
        value = tl.abs(registers[A])
    elif CODE == _SELECT:
        value = tl.where(registers[A], registers[B], registers[C])
    elif CODE == _MULTIPLY_ADD:
        value = registers[A] * registers[B] + registers[C]
    elif CODE == _LOG:
        value = tl.log(registers[A])
    elif CODE == _EXP:
        value = tl.exp(registers[A])
    elif CODE == _ROOT:
        value = tl.sqrt(registers[A])
    elif CODE == _LEADING_BITS:
        value = (registers[A].to(tl.int64, bitcast=True) >> B).to(tl.int32).to(tl.float64)
    else:
        value = registers[A]
    return value


@triton.jit
def run_steps(registers, Constants, STEPS: tl.constexpr):
    """The value of a `Program` for the inputs in `registers`."""
    for at in tl.static_range(0, len(STEPS), 4):
        value = _step(registers, Constants, STEPS[at], STEPS[at + 1], STEPS[at + 2], STEPS[at + 3])
        registers = registers + (value,)  # noqa: RUF005
    return registers[len(registers) - 1]


@triton.jit
def load(Values, offsets, inside):
    return widened(tl.load(Values + offsets, inside, other=0))


@triton.jit
def blocks_of(size, BLOCK: tl.constexpr):
    """Where this program's first block starts, where all end, and the step between its blocks."""
    start = tl.program_id(0).to(tl.int64) * BLOCK
    return start, tl.cast(size, tl.int64), tl.num_programs(0).to(tl.int64) * BLOCK


@triton.jit
def code_of(Values, offsets, inside, low, count):
    """``value - low`` as an index, and whether it is a whole number from 0 and below `count`."""
    x = tl.load(Values + offsets, inside, other=0)
    if x.dtype.is_floating():
        x = widened(x)
        fits = (x >= low) & (x - low < count) & (tl.floor(x) == x)
        return tl.where(fits, x - low, 0).to(tl.int32), fits
    else:  # noqa: RET505
        x = x.to(tl.int64) - low
        fits = (x >= 0) & (x < count)
        return tl.where(fits, x, 0).to(tl.int32), fits
