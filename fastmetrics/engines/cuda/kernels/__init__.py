"""The Triton kernels. A pointer that is None is left out when its kernel is compiled.

They keep to rules that the interpreter does not enforce. Floats come in tensors. Values are widened
before any operation, and checked for NaN and for range before they are trusted. Row numbers are
64-bit. Only integers are added atomically. No program reads what another one writes.
"""

from fastmetrics.engines.cuda.kernels.counts import add_by_cell, count_margins
from fastmetrics.engines.cuda.kernels.ranks import fold_runs, pack_keys, shift_by_label
from fastmetrics.engines.cuda.kernels.scans import scan
from fastmetrics.engines.cuda.kernels.sums import add_sums, survey, touch, write_terms

__all__ = [
    "add_by_cell",
    "add_sums",
    "count_margins",
    "fold_runs",
    "pack_keys",
    "scan",
    "shift_by_label",
    "survey",
    "touch",
    "write_terms",
]
