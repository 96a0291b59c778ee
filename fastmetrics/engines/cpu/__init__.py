"""The CPU engine: Numba kernels, and the code that spreads them over threads.

These are the calls that states make. Each takes plain arrays, with optional weights and groups.
Given groups, a result has a leading axis for them. None means that a row was refused: the caller
knows the rows' names, and says what is wrong with them.
"""

from fastmetrics.engines.cpu.counts import count_codes, count_labels, count_marks, count_matches
from fastmetrics.engines.cpu.quantiles import find_quantiles
from fastmetrics.engines.cpu.ranks import sort_scores
from fastmetrics.engines.cpu.scans import cut_scores, scan_rows
from fastmetrics.engines.cpu.sums import largest_errors, sum_gaps, sum_terms

__all__ = [
    "count_codes",
    "count_labels",
    "count_marks",
    "count_matches",
    "cut_scores",
    "find_quantiles",
    "largest_errors",
    "scan_rows",
    "sort_scores",
    "sum_gaps",
    "sum_terms",
]
