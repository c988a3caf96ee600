import decimal
import math

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from support import binary

import streammetrics as sm

Y, SCORES = [1, 0, 1, 0, 0] * 20, [0.75, 0.25, 0.5, 0.625, 0.125] * 20
CONTAINERS = {
    "list": list,
    "tuple": tuple,
    "numpy": np.array,
    "strided": lambda values: np.repeat(values, 2)[::2],
    "column": lambda values: np.array(values)[:, None],
    "objects": lambda values: np.array(values, object),
    "read-only": lambda values: np.broadcast_to(np.array(values), len(values)),
    "pandas": lambda values: pd.Series(values, index=range(len(values), 0, -1)),
    "pandas nullable": lambda values: pd.Series(values).convert_dtypes(),
    "pandas arrow": lambda values: pd.Series(values).convert_dtypes(dtype_backend="pyarrow"),
    "pandas category": lambda values: pd.Series(values, dtype="category"),
    "pandas frame": lambda values: pd.DataFrame({"x": values}),
    "polars": pl.Series,
    "arrow": pa.array,
    "arrow chunks": lambda values: pa.chunked_array([values[:7], values[7:]]),
}
WITH_NULLS = ["list", "objects", "pandas", "pandas nullable", "pandas arrow", "polars", "arrow"]


@pytest.mark.parametrize("kind", CONTAINERS)
def test_every_container_gives_the_same_state(kind):
    wrap, words = CONTAINERS[kind], ["spam" if label else "ham" for label in Y]
    assert binary(wrap(Y), wrap(SCORES)) == binary(Y, SCORES)
    assert binary(wrap(list(map(bool, Y))), wrap(SCORES), wrap(SCORES)) == binary(Y, SCORES, SCORES)
    assert (
        binary(wrap(words), wrap(SCORES), pos_label="spam").compute() == binary(Y, SCORES).compute()
    )


@pytest.mark.parametrize("kind", WITH_NULLS)
@pytest.mark.parametrize("labels", [[1, 0, None, 1], ["a", "b", None, "a"]])
def test_nulls_follow_the_policy(kind, labels):
    y, scores = CONTAINERS[kind](labels), CONTAINERS[kind]([0.9, 0.1, 0.5, None])
    m = binary(y, scores, nan_policy="omit", pos_label=labels[0])
    assert (m.count, m.omitted, m.roc_auc()) == (2, 2, 1)
    with pytest.raises(ValueError, match=r"y_true is missing .* row 2"):
        binary(y, scores, pos_label=labels[0])


@pytest.mark.parametrize("kind", WITH_NULLS)
@pytest.mark.parametrize("repeats", [1, 5000])
def test_later_batches_are_checked_as_the_first_is(kind, repeats):
    """These may take a short cut, as the labels are known by then."""
    m, scores = binary(Y, SCORES, nan_policy="omit"), [0.75, 0.125, 0.5, 0.25] * repeats
    for labels in [1, 0, 0, 1], [1, 0, None, 1]:
        m.update(CONTAINERS[kind](labels * repeats), CONTAINERS[kind](scores))
    with pytest.raises(ValueError, match="row 2"):
        m.update(CONTAINERS[kind]([1, 0, 2, 1] * repeats), CONTAINERS[kind](scores))
    labels = Y + [1, 0, 0, 1] * repeats + [1, 0, math.nan, 1] * repeats
    assert m == binary(labels, SCORES + scores * 2, nan_policy="omit")
    assert m.omitted == repeats


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i4", "u8", ">i4", "f2", "f4", "f8"])
def test_label_dtypes(dtype):
    m = binary(Y, SCORES)
    m.update(np.array(Y, dtype), np.array(SCORES, ">f8"))
    assert m == binary(Y * 2, SCORES * 2)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_tensors_as_they_come_in_a_loop(dtype):
    scores = torch.tensor(SCORES, dtype=dtype, requires_grad=True)[:, None].repeat(1, 2)
    m = sm.BinaryMetrics()
    for _ in range(3):
        m.update(torch.tensor(Y), scores[:, 1:])
        m.update(torch.tensor(Y), scores[:, 1].contiguous())
    assert m == binary(Y * 6, np.float32(SCORES * 6))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("gather", [list, tuple, lambda rows: [[row] for row in rows]])
def test_a_list_of_tensors_with_gradients(dtype, gather):
    scores = torch.tensor(SCORES, dtype=dtype, requires_grad=True)
    assert binary(list(torch.tensor(Y)), gather(scores)) == binary(Y, np.float32(SCORES))
    with pytest.raises(sm.InputError, match="rectangular"):
        binary(Y, [scores[:60], scores[60:]])


@pytest.mark.parametrize("null", [None, math.nan, pd.NA])
def test_a_null_in_a_column_of_lists_is_one_missing_row(null):
    m = sm.MulticlassMetrics(3, nan_policy="omit")
    m.update([0, 1, 2], pd.Series([null, [0.1, 0.8, 0.1], null]))
    assert (m.count, m.omitted, m.accuracy()) == (1, 2, 1)


@pytest.mark.parametrize("value", ["high", 10**400, 1j, {}])
def test_a_score_that_is_no_number_is_found(value):
    with pytest.raises(sm.InputError) as caught:
        binary([0, 1, 0], np.array([0.5, None, value], object))
    assert (caught.value.argument, caught.value.row) == ("y_score", 2)


@pytest.mark.parametrize("label", [int, bool, float, np.int8, np.bool_, np.array, torch.tensor])
@pytest.mark.parametrize("score", [float, np.float64, np.array, decimal.Decimal])
def test_single_events(label, score):
    m = sm.BinaryMetrics()
    for y, s in zip(Y, SCORES, strict=True):
        m.update(label(y), score(s))
    assert m == binary(Y, SCORES)


def test_weighted_events():
    m = sm.BinaryMetrics()
    for y, s in zip(Y, SCORES, strict=True):
        m.update(y, s, sample_weight=s)
    assert m == binary(Y, SCORES, SCORES)


def test_padding_and_weightless_rows_leave_no_trace():
    padded = binary(
        [*Y, -100, 7], [*SCORES, math.nan, math.nan], [1] * 101 + [0], ignore_label=-100
    )
    assert padded == binary(Y, SCORES, ignore_label=-100)


def test_other_label_pairs():
    expected = binary(Y, SCORES).compute()
    assert binary([2 * y - 1 for y in Y], SCORES).compute() == expected
    assert binary([1 - y for y in Y], SCORES, pos_label=0).compute() == expected
    assert binary([2**60 + y for y in Y], SCORES, pos_label=2**60 + 1).compute() == expected


@pytest.mark.parametrize(
    ("y", "scores", "weights", "message"),
    [
        ([1, 0], [0.5, math.nan], None, r"y_score is missing .* row 1.*omit"),
        (1, math.nan, None, "y_score is missing"),
        ([1, 2], [0.5, 0.5], None, "holds 2 at row 1"),
        ([1, -1], [0.5, 0.5], None, "third label"),
        (-1, 0.5, None, "third label"),
        ([0.3, 0.8], [0, 1], None, "swapped"),
        (["yes", "no"], [0.5, 0.5], None, "pos_label"),
        ([1, 0], ["a", "b"], None, "must hold numbers"),
        ([1, 0, 1], [0.5, 0.5], None, "shape"),
        ([1, 0], 0.5, None, "shape"),
        ([1, 0, 1], [[2.5, 0.5]] * 3, None, "add up to 1 at row 0.*from_logits"),
        ([1, 0], [[0.5], [0.5, 0.1]], None, "rectangular"),
        ([1, 0], [0.5, 0.5], [1, -2], "-2.0 at row 1"),
        ([1, 0], [0.5, 0.5], [1, math.inf], "sample_weight"),
        (1, 0.5, math.nan, "sample_weight"),
    ],
)
@pytest.mark.parametrize("as_arrays", [False, True])
def test_bad_input_is_named_and_changes_nothing(y, scores, weights, message, as_arrays):
    m = binary(Y, SCORES)
    if as_arrays and message != "rectangular":
        y, scores = np.array(y), np.array(scores)
    with pytest.raises(ValueError, match=message):
        m.update(y, scores, sample_weight=weights)
    assert m == binary(Y, SCORES)


def test_the_last_of_ten_million_rows_can_refuse_the_batch():
    scores, m = np.full(10_000_000, 0.5, np.float32), binary(Y, SCORES)
    scores[-1] = math.nan
    with pytest.raises(ValueError, match="row 9999999"):
        m.update(np.zeros(len(scores), bool), scores)
    assert m == binary(Y, SCORES)


@pytest.mark.parametrize(
    "options",
    [
        {"max_bins": 15},
        {"max_bins": 16.0},
        {"thresholds": [math.nan]},
        {"nan_policy": "skip"},
        {"ignore_label": 1},
        {"from_logits": "yes"},
        {"pos_label": [1]},
    ],
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        sm.BinaryMetrics(**options)
