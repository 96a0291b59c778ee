"""The CPU engine: Numba kernels, and the code that spreads them over threads.

These are the calls that states make. Each takes plain arrays, with optional weights and groups.
Given groups, a result has a leading axis for them. None means that a row was refused: the caller
knows the rows' names, and says what is wrong with them.
"""

from fastmetrics.engines.cpu.bins import bin_scores, count_bins
from fastmetrics.engines.cpu.counts import count_codes, count_labels, count_marks, count_matches
from fastmetrics.engines.cpu.encoding import (
    concatenated,
    copied,
    keep_rows,
    look_up,
    mark_binary,
    mark_classes,
    mark_other_than,
    number_keys,
    stand_ins,
    translate,
)
from fastmetrics.engines.cpu.quantiles import find_quantiles
from fastmetrics.engines.cpu.ranks import ONE_LIST_ROWS as LIST_ROWS
from fastmetrics.engines.cpu.ranks import sort_scores
from fastmetrics.engines.cpu.scans import cut_scores, fit_half_precision, scan_rows, softmax
from fastmetrics.engines.cpu.sums import largest_errors, sum_gaps, sum_terms, term_values

__all__ = [
    "LIST_ROWS",
    "bin_scores",
    "concatenated",
    "copied",
    "count_bins",
    "count_codes",
    "count_labels",
    "count_marks",
    "count_matches",
    "cut_scores",
    "find_quantiles",
    "fit_half_precision",
    "keep_rows",
    "largest_errors",
    "look_up",
    "mark_binary",
    "mark_classes",
    "mark_other_than",
    "number_keys",
    "scan_rows",
    "softmax",
    "sort_scores",
    "stand_ins",
    "sum_gaps",
    "sum_terms",
    "term_values",
    "translate",
]
