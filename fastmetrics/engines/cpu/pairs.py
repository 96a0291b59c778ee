"""Sums of products of the truth and the predictions."""

import numpy as np

from fastmetrics.basics import Array
from fastmetrics.engines.cpu.kernels import pairs as kernels
from fastmetrics.engines.cpu.kernels.pairs import PRODUCTS
from fastmetrics.engines.cpu.rows import FLOAT64, count_spans, feed_spans, float_dtype, group_codes
from fastmetrics.engines.groups import Groups


def sum_products(
    y: Array, p: Array, weights: Array | None, groups: Groups | None, origins: Array
) -> Array:
    """(groups, PRODUCTS), about the (groups, 2) `origins`. Bad rows make sums not finite."""
    codes, code_dtype = group_codes(groups)
    parts = np.zeros((count_spans(len(y), 4 * PRODUCTS * len(origins)), len(origins), PRODUCTS))
    dtype = np.promote_types(float_dtype(y), float_dtype(p))
    dtypes = dtype, dtype, FLOAT64, code_dtype
    feed_spans(kernels.add_products, (y, p, weights, codes), dtypes, parts, origins)
    with np.errstate(all="ignore"):
        return parts.sum(axis=0)
