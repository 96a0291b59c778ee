"""The CUDA engine: the calls of `engines.cpu`, on Triton kernels and PyTorch's own operations.

Calls take `CudaArray`, or host arrays beside one. What has a value for each row stays on the
device, and what is summed comes back as NumPy arrays, in the CPU engine's own forms.
"""

from fastmetrics.engines.cuda.arrays import (
    concatenated,
    copied,
    keep_rows,
    look_up,
    mark_classes,
    mark_other_than,
    stand_ins,
    translate,
    wrapped,
)
from fastmetrics.engines.cuda.counts import (
    count_codes,
    count_labels,
    count_marks,
    count_matches,
    encode,
    mark_binary,
    number_keys,
)
from fastmetrics.engines.cuda.ranks import LIST_ROWS, bin_scores, count_bins, sort_scores
from fastmetrics.engines.cuda.runtime import is_usable, marker, working_on
from fastmetrics.engines.cuda.scans import (
    Scanner,
    cut_scores,
    fit_half_precision,
    scan_rows,
    softmax,
)
from fastmetrics.engines.cuda.sums import largest_errors, sum_gaps, sum_terms, term_values

__all__ = [
    "LIST_ROWS",
    "Scanner",
    "bin_scores",
    "concatenated",
    "copied",
    "count_bins",
    "count_codes",
    "count_labels",
    "count_marks",
    "count_matches",
    "cut_scores",
    "encode",
    "fit_half_precision",
    "is_usable",
    "keep_rows",
    "largest_errors",
    "look_up",
    "mark_binary",
    "mark_classes",
    "mark_other_than",
    "marker",
    "number_keys",
    "scan_rows",
    "softmax",
    "sort_scores",
    "stand_ins",
    "sum_gaps",
    "sum_terms",
    "term_values",
    "translate",
    "working_on",
    "wrapped",
]
