"""Tables and confusion matrices in a notebook, and as data frames."""

import dataclasses
import json
import pickle
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from kinds import full
from support import filled

import streammetrics as sm

MARKUP = '<b onclick="x()">&amp; $1 to $2</b>'
TABLES = {
    "groups": lambda: full("grouped binary").table(),
    "panes": lambda: full("window binary").table(as_arrays=True),
    "classes": lambda: full("multiclass").class_table(),
    "thresholds": lambda: full("binary", 20).threshold_table(),
    "drift": lambda: sm.drift(full("binary"), full("grouped binary")),
    "snapshot": lambda: sm.snapshot(full("grouped binary"), metrics=["recall"]).table(),
}


def shown(value):
    """The text of each cell, by row."""
    rows = ElementTree.fromstring(value._repr_html_()).iter("tr")
    return [[cell.text for cell in row] for row in rows]


@pytest.mark.parametrize("name", TABLES)
def test_a_table_is_a_dict_that_shows_and_converts(name):
    table = TABLES[name]()
    size = len(next(iter(table.values())))
    assert repr(table) == repr(dict(table))
    assert list(pickle.loads(pickle.dumps(table))) == list(table)
    head, *body = shown(table)
    assert (head, len(body)) == (list(table), size)
    pd.testing.assert_frame_equal(table.to_pandas(), pd.DataFrame(dict(table)))
    assert table.to_polars().shape == (size, len(table))
    assert not any(dtype.is_object() for dtype in table.to_polars().dtypes)


def test_users_text_stays_text():
    m = filled(sm.Grouped(sm.BinaryMetrics()), [1], [0.9], groups={MARKUP: [MARKUP]})
    table = m.table(["count"])
    assert shown(table) == [[MARKUP, "count"], [MARKUP, "1"]]
    assert json.loads(json.dumps(table)) == table
    for options in {"classes": ["a", MARKUP]}, {"pos_label": MARKUP}:
        matrix = sm.evaluate(["a", MARKUP], y_pred=["a", "a"], **options).confusion_matrix()
        assert shown(matrix)[1:] == [["true", "a", MARKUP], ["a", "1", "0"], [MARKUP, "1", "0"]]
        assert matrix.to_pandas().loc[MARKUP, "a"] == 1


def test_a_long_table_shows_its_ends_and_large_counts_in_full():
    _, *body = shown(sm.Table(rows=np.arange(1.0, 1_000_001)))
    assert (len(body), body[0], body[10], body[-1]) == (21, ["1"], ["…"], ["1000000"])


def test_a_binary_matrix_keeps_to_its_numbers():
    matrix = sm.evaluate(["ham", "spam"], [0.2, 0.9], pos_label="spam").confusion_matrix()
    assert matrix == sm.ConfusionMatrix(*dataclasses.astuple(matrix))
    assert dataclasses.astuple(matrix) == (1, 0, 1, 0, 0.5)
    assert pickle.loads(pickle.dumps(matrix)).classes == ("ham", "spam")
    assert shown(full("binary").confusion_matrix())[1] == ["true", "negative", "positive"]


def test_a_matrix_of_many_classes_falls_back_to_its_repr():
    assert sm.evaluate([0], y_pred=[1], classes=50_000).confusion_matrix()._repr_html_() is None
