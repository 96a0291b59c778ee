"""A stable counting sort of row numbers by group. Codes are below the number of counters."""

from fastmetrics.engines.cpu.kernels.jit import Array, Out, kernel
from fastmetrics.engines.cpu.kernels.primitives import unsigned


@kernel
def count_codes(codes: Array, start: int, stop: int, sizes: Out) -> None:
    for row in range(unsigned(start), unsigned(stop)):
        sizes[min(unsigned(codes[row]), unsigned(len(sizes) - 1))] += 1


@kernel
def place_rows(codes: Array, start: int, stop: int, cursors: Out, order: Out) -> None:
    for row in range(unsigned(start), unsigned(stop)):
        code = unsigned(codes[row])
        order[unsigned(cursors[code])] = row
        cursors[code] += 1
