"""What a user's type checker sees. Mypy checks this file, and nothing runs it.

An `ignore` marks a mistake that must be reported, since strict mypy refuses one that is unused.
"""

from typing import TYPE_CHECKING, assert_type

import streammetrics as sm

if TYPE_CHECKING:
    from streammetrics.integrations.huggingface import ComputeMetrics


def bare_names_mean_any_kind(binary: sm.BinaryMetrics) -> None:
    grouped: sm.Grouped = sm.Grouped(binary)
    window: sm.Window = sm.Window(grouped, size="1h")
    join: sm.LabelJoin = sm.LabelJoin(sm.Grouped(binary), max_wait="1d")
    models: list[sm.Accumulator] = [binary, grouped, window]
    assert_type(models[0].state, sm.State)
    assert_type(join.current(), sm.Accumulator)
    grouped.total().roc_auc()  # type: ignore[attr-defined]


def nestings_keep_their_kind(binary: sm.BinaryMetrics) -> None:
    window = sm.Window(sm.Grouped(binary), size="1h")
    window.update([1], [0.9], groups=["DE"], timestamp="2026-01-01")
    assert_type(window.current()["DE", 7], sm.BinaryMetrics)
    assert_type(sm.LabelJoin(window, max_wait="1d").current().total().total(), sm.BinaryMetrics)
    for key in window.total():
        key.upper()  # type: ignore[union-attr]


def tables_and_spans_are_checked(binary: sm.BinaryMetrics) -> None:
    grouped = sm.Grouped(sm.Window(binary, size=100))
    assert_type(grouped.without_window().total(), sm.BinaryMetrics)
    grouped.without_window("total")  # type: ignore[call-overload]
    grouped.table(["fbeta"], beta=2, treshold=0.2)  # type: ignore[call-arg]
    grouped.mean("cohen_kappa", ("rows", "linear"), treshold=0.2)  # type: ignore[call-arg]
    grouped["DE"].table(["recall"], threshold="high")  # type: ignore[arg-type]


def analyses_answer_by_nesting(binary: sm.BinaryMetrics) -> None:
    grouped = sm.Grouped(binary)
    assert_type(sm.difference(binary, binary).difference, float)
    assert_type(sm.difference(grouped, binary), sm.Table)
    assert_type(sm.difference(sm.LabelJoin(grouped, max_wait="1d"), binary), sm.Table)
    assert_type(sm.drift(binary, sm.Window(binary, size=100)), sm.Table)
    assert_type(sm.drift(binary, sm.LabelJoin(binary, max_wait="1d")), sm.Drift)


def options_are_checked() -> None:
    assert_type(sm.evaluate([1], [[0.1, 0.9]], classes=2, top_k=1), sm.MulticlassMetrics)
    sm.evaluate([1], [0.9], top_k=1)  # type: ignore[call-overload]
    sm.evaluate([1], [0.9]).bounds("auroc")  # type: ignore[arg-type]
    ComputeMetrics(3, topk=2)  # type: ignore[call-arg]
