"""The value, law and bad-input tests of every metric, through the CUDA engine."""

import numpy as np
import pytest

import fastmetrics as fm
from tests.cases import BASIC, CASES, CATALOGUED, Case, assert_close, make, make_weights
from tests.engines.cuda.conftest import tensor
from tests.metrics import test_bad_input, test_values

ON_THE_HOST = """median_absolute_error relative_absolute_error d2_absolute_error_score
    d2_pinball_score coverage_error label_ranking_average_precision_score label_ranking_loss
    dcg_score ndcg_score reciprocal_rank mean_average_precision gains_table pearson_correlation
    spearman_correlation"""


def is_covered(case):
    by_option = {"samples", "ovo", "quantile"} & set(map(str, case.options.values()))
    return case.name not in ON_THE_HOST.split() and not by_option


class OnDevice(Case):
    def __call__(self, *arrays):
        return super().__call__(*map(tensor, arrays))


def each_of(cases):
    return pytest.mark.parametrize("case", cases, ids=str)


@each_of(CASES)
@pytest.mark.one_in(2)
def test_values_equal_the_cpus(case, engine):
    for rows, weighted, coarse in ((40, False, True), (700, True, False)):
        arrays = [
            *make(case.kind, rows, coarse=coarse),
            *[make_weights(rows)] * (weighted and case.weighs),
        ]
        assert_close(OnDevice(*case)(*arrays), case(*arrays))
    assert bool(engine.copies) != is_covered(case)


COVERED = [case for case in BASIC if is_covered(case)]


@each_of(COVERED)
@pytest.mark.one_in(13)
def test_laws(case, engine):
    test_values.test_row_order_is_irrelevant_and_inputs_stay_unchanged(OnDevice(*case))
    if case.weighs:
        test_values.test_integer_weights_equal_repeated_rows(OnDevice(*case))
    assert not engine.copies


@each_of(COVERED)
@pytest.mark.one_in(7)
def test_refusals(case):
    own, (y, p), spoiled = OnDevice(*case), make(case.kind, 20), test_bad_input.spoiled
    test_bad_input.test_shapes(own)
    weightless = [np.where(np.arange(20) == 18, 0.0, 1.0)] * case.weighs
    for value, word in ((np.nan, "NaN"), (-np.inf, "infinity")):
        bad = [(spoiled(y, value, 18), p), (y, spoiled(p, value, 18), *weightless)]
        for arrays in bad + [(y, p, spoiled(np.ones(20), value, 18))] * case.weighs:
            with pytest.raises(ValueError, match=word):
                own(*arrays)
    if case.weighs:
        test_bad_input.test_weights(own)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning")
@each_of([case for case in COVERED if case in CATALOGUED])
@pytest.mark.one_in(11)
def test_groups_in_tables_and_streams(case, engine):
    y, p = make(case.kind, 600)
    beside = {"by": np.arange(600) % 7 * 3} | (
        {"sample_weight": make_weights(600)} if case.weighs else {}
    )
    expected, stream = fm.evaluate(y, p, case.metric, **beside), fm.Accumulator(case.metric)
    for rows in (slice(400), slice(400, None)):
        stream.update(
            tensor(y[rows]), tensor(p[rows]), **{k: tensor(v[rows]) for k, v in beside.items()}
        )
    table = fm.evaluate(
        tensor(y), tensor(p), case.metric, **{k: tensor(v) for k, v in beside.items()}
    )
    for found in (table, stream.result()):
        assert (found.groups, found.title()) == (expected.groups, expected.title())
        assert_close(*(tuple(record["value"] for record in each) for each in (found, expected)))
    assert not engine.copies
