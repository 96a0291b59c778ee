"""Every metric against its plain reference, and the laws that all of them obey."""

import numpy as np
import pytest

import fastmetrics as fm
from fastmetrics.engines.cpu.rows import SPAN_CELLS
from fastmetrics.metrics.definition import METRICS
from tests import reference
from tests.cases import BASIC, CASES, assert_close, make, make_weights

THREADED_ROWS = 2 * SPAN_CELLS + 77


def check(case, rows, weighted, coarse=False):
    y, p = make(case.kind, rows, coarse=coarse)
    weights = make_weights(rows) if weighted and case.weighs else None
    expected = getattr(reference, case.name)(
        y, p, np.ones(rows) if weights is None else weights, **case.options
    )
    got = case(y, p, weights)
    if case.name == "confusion_matrix_at_thresholds":  # differences of totals, so on their scale
        got, expected = ((*(part / rows for part in each[:4]), each[4]) for each in (got, expected))
    assert_close(got, expected)


def test_every_metric_in_the_catalogue_has_a_case():
    assert set(METRICS) <= {case.name for case in CASES}


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("case", CASES, ids=str)
def test_equals_reference(case, weighted):
    check(case, 40, weighted, coarse=True)
    check(case, 700, weighted)
    check(case, 2500, weighted, coarse=True)


@pytest.mark.parametrize("case", BASIC, ids=str)
@pytest.mark.one_in(5)
def test_equals_reference_across_threads(case):
    rows = THREADED_ROWS // make(case.kind, 8)[1][0].size + 1
    check(case, rows, weighted=True)
    check(case, rows, weighted=False, coarse=True)


@pytest.mark.parametrize("case", [case for case in CASES if case.weighs], ids=str)
def test_integer_weights_equal_repeated_rows(case):
    y, p = make(case.kind, 300, coarse=True)
    repeats = np.random.default_rng(1).integers(1, 5, 300)
    assert_close(case(y, p, repeats), case(y.repeat(repeats, axis=0), p.repeat(repeats, axis=0)))


@pytest.mark.parametrize("case", CASES, ids=str)
def test_row_order_is_irrelevant_and_inputs_stay_unchanged(case):
    arrays = [*make(case.kind, 3000, coarse=True), *[make_weights(3000)] * case.weighs]
    copies, order = [array.copy() for array in arrays], np.random.default_rng(2).permutation(3000)
    assert_close(case(*(array[order] for array in arrays)), case(*arrays))
    assert all(map(np.array_equal, arrays, copies))


@pytest.mark.parametrize("case", BASIC, ids=str)
@pytest.mark.one_in(3)
def test_thread_count_changes_no_bit(case):
    rows = 3 * THREADED_ROWS // make(case.kind, 8)[1][0].size
    arrays = [*make(case.kind, rows), *[make_weights(rows)] * case.weighs]
    results = []
    for threads in (1, 2, 7):
        fm.set_num_threads(threads)
        results.append(case(*arrays))
    assert_close(results[1], results[0], 0)
    assert_close(results[2], results[0], 0)
