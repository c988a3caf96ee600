"""The arguments of a wrapper's `update`, and templates that have an `update` of their own."""

import inspect
import pickle
import time

import numpy as np
import pytest
from own_kind import MeanError
from sklearn.metrics import roc_auc_score
from support import filled
from test_prometheus import exposition

import streammetrics as sm
from streammetrics.exceptions import InputError
from streammetrics.testing import check_accumulator, check_it_nests

RNG = np.random.default_rng(0)
LABELS, SCORES, KEYS = RNG.integers(0, 2, 60), RNG.random(60), np.arange(60) % 2
NESTINGS = {
    "groups": sm.Grouped,
    "window of groups": lambda m: sm.Window(sm.Grouped(m), size="1h"),
    "groups of windows": lambda m: sm.Grouped(sm.Window(m, size=100)),
}


class Flipped(sm.BinaryMetrics):
    def update(self, labels, scores):
        super().update(labels, 1 - np.asarray(scores))


class Logged(sm.BinaryMetrics):
    def __init__(self, log):
        super().__init__()
        self.log, self.calls = log, 0

    def update(self, y_true, y_score, **keywords):
        self.calls += 1
        self.log.append(self.calls)
        if np.size(y_true):
            super().update(y_true, y_score, **keywords)

    def compute(self):
        return super().compute() | {"own": 1 / self.count}


class Halved(MeanError):
    def update(self, y_true, y_score):
        super().update(y_true, np.divide(y_score, 2))


@pytest.mark.parametrize("wrap", NESTINGS.values(), ids=NESTINGS)
def test_batches_and_events_pass_through_the_update_of_a_template(wrap):
    m = filled(wrap(Flipped()), LABELS[:30], SCORES[:30], groups=KEYS[:30])
    m = pickle.loads(pickle.dumps(m))
    for label, score, key in zip(*(c[30:].tolist() for c in (LABELS, SCORES, KEYS)), strict=True):
        m.update(label, score, groups=key)
    groups = m.total() if isinstance(m, sm.Window) else m
    expected = [roc_auc_score(LABELS[key == KEYS], 1 - SCORES[key == KEYS]) for key in (0, 1)]
    assert groups.table(["roc_auc"])["roc_auc"] == pytest.approx(expected)


def test_an_update_that_logs_sees_each_call_once_and_may_skip_one():
    log = []
    m, plain = (sm.Window(sm.Grouped(t), size="1h") for t in (Logged(log), sm.BinaryMetrics()))
    for each in m, plain:
        each.update(LABELS, SCORES, groups=KEYS, timestamp=KEYS * 3600, sample_weight=SCORES)
        each.update([], [], groups=[], timestamp=[])
        each.update(1, 0.9, groups=7, timestamp=0)
    assert (log, m) == ([1, 2, 3], plain)


def test_the_update_of_an_inner_wrapper_runs_too():
    class Lowered(sm.Grouped):
        def update(self, *columns, groups):
            super().update(*columns, groups=groups.lower())

    m = sm.Window(Lowered(sm.BinaryMetrics()), size="1h")
    for key in "de", "DE", "de":
        m.update(1, 0.9, groups=key, timestamp=0)
    assert m.total().table(["count"]) == {"group": ["de"], "count": [3]}


class Doubled(sm.BinaryMetrics):
    def update(self, y_true, y_score):
        super().update(y_true, y_score)
        super().update(y_true, y_score)


class Merging(sm.BinaryMetrics):
    def update(self, y_true, y_score):
        self.merge(sm.evaluate(y_true, y_score))


class Summing(sm.BinaryMetrics):
    total = 0.0

    def update(self, y_true, y_score):
        self.total += float(np.sum(y_score))
        super().update(y_true, y_score)

    def compute(self):
        return {"total": self.total}


@pytest.mark.parametrize("kind", [Doubled, Merging, Summing])
def test_an_update_that_no_group_could_follow_is_refused(kind):
    m = sm.Grouped(kind())
    with pytest.raises(sm.InputError, match=rf"{kind.__name__}\.update .* check"):
        m.update(LABELS, SCORES, groups=KEYS)
    assert m.count == 0


class Stamped(Flipped):
    def compute(self):
        return super().compute() | {"computed_at": time.perf_counter_ns()}


def test_a_result_from_the_clock_is_not_taken_for_a_sum():
    m = filled(sm.Grouped(Stamped()), LABELS, SCORES, groups=KEYS)
    assert m.table()["count"] == [30, 30]


class Filtering(sm.BinaryMetrics):
    def update(self, y_true, y_score):
        super().update(y_true[y_score > 0.5], y_score[y_score > 0.5])


def test_an_update_that_drops_rows_takes_only_one_key_for_a_batch():
    m = sm.Grouped(Filtering())
    with pytest.raises(sm.InputError, match="groups has shape"):
        m.update(LABELS, SCORES, groups=KEYS)
    m.update(LABELS, SCORES, groups=7)
    assert m.table(["count"]) == {"group": [7], "count": [np.sum(SCORES > 0.5)]}


def test_the_contract_kit_passes_rows_through_an_own_update():
    check_accumulator(Halved(), {"y_true": LABELS, "y_score": SCORES})


class Sorting(sm.BinaryMetrics):
    def update(self, y_true, y_score):
        super().update(y_true[np.argsort(y_score)], np.sort(y_score))


def test_the_contract_kit_finds_an_update_that_parts_rows_from_their_keys():
    with pytest.raises(AssertionError, match="a group gave"):
        check_it_nests(Sorting(), {"y_true": LABELS, "y_score": SCORES})


def test_a_join_refuses_the_update_of_a_subclass_and_runs_that_of_a_new_kind():
    with pytest.raises(sm.InputError, match="Flipped's own update"):
        sm.LabelJoin(sm.Grouped(Flipped()), max_wait="1h")
    join = sm.LabelJoin(Halved(), max_wait="1h")
    join.add_predictions([1, 2], [0.5, 1.0], timestamp=0)
    join.add_labels([1, 2], [0, 0], timestamp=0)
    assert join.compute()["error"] == 0.375


@pytest.mark.parametrize("target", [MeanError(), sm.Window(MeanError(), size="1d")])
def test_a_held_row_that_a_new_kind_refuses_is_pending_until_it_is_corrected_or_expires(target):
    join = sm.LabelJoin(target.empty(), max_wait="1h")
    join.add_predictions([1, 2, 3, 4], [0.5, 0.5, 0.5, np.nan], timestamp=0)
    join.add_labels([1, 2, 3, 4], [1, 1, "unknown", 1], timestamp=0)

    def counts():
        results = join.compute()
        assert join.counters().items() <= results.items()
        return [results[name] for name in ("count", "pending", "expired", "labelled_share")]

    assert counts() == [2, 2, 0, 0.5]
    join.add_labels(3, 1, timestamp=1)
    assert counts() == [3, 1, 0, 0.75]
    join.advance(7200)
    assert counts() == [3, 0, 1, 0.75]


@pytest.mark.parametrize("rows", [(1, 0.9), (LABELS, SCORES)], ids=["event", "batch"])
def test_the_keyword_of_a_missing_wrapper_is_refused_even_once_rows_have_come(rows):
    groups = filled(sm.Grouped(sm.BinaryMetrics()), LABELS, SCORES, groups="a")
    with pytest.raises(sm.InputError, match="timestamp needs a Window"):
        groups.update(*rows, groups="a", timestamp=3)
    window = filled(sm.Window(sm.BinaryMetrics(), size="1h"), LABELS, SCORES)
    with pytest.raises(sm.InputError, match="groups needs a Grouped"):
        window.update(*rows, groups="a")
    assert groups.count == window.count == 60


def test_a_new_kind_may_take_the_usual_names_in_any_order():
    class Late(MeanError):
        def check(self, y_score, y_true, timestamp):
            return super().check(y_true * timestamp, y_score)

    m = sm.Grouped(Late())
    m.update(y_true=2, y_score=1, timestamp=3, groups="by name")
    m.update(1, y_true=2, timestamp=3, groups="mixed")
    m.update(1, 2, 3, groups="by place")
    assert m.table()["error"] == [5, 5, 5]


@pytest.mark.parametrize("wrapper", [sm.Grouped, sm.Window])
def test_an_editor_shows_the_usual_columns(wrapper):
    usual = inspect.signature(sm.BinaryMetrics.update).parameters.keys()
    assert usual <= inspect.signature(wrapper.update).parameters.keys()


def test_a_mean_whose_sum_is_kept_in_an_attribute_is_refused():
    class Mean(sm.BinaryMetrics):
        total = 0.0

        def update(self, y_true, y_score):
            self.total += sum(y_score)
            super().update(y_true, y_score)

        def compute(self):
            return {"mean": self.total / self.count if self.count else np.nan}

    m = sm.Grouped(Mean())
    with pytest.raises(ValueError, match="keeps results in attributes"):
        m.update([0, 1], [0.2, 0.8], groups="a")
    assert m.count == 0


def test_a_compute_that_divides_by_the_rows_needs_none_to_be_shown():
    class Hits(sm.BinaryMetrics):
        def compute(self):
            return {**super().compute(), "hits": self.confusion_matrix().tp / self.count}

    m = sm.Grouped(Hits())
    assert [r.value for r in sm.snapshot(m) if r.metric == "count"] == [0]
    m.update([0, 1], [0.2, 0.8], groups="a")
    assert [r.value for r in sm.snapshot(m) if r.metric == "hits"] == [0.5, 0.5]
    assert "m_overall_hits 0.5" in exposition(m)


def test_a_compute_that_refuses_omitted_rows_leaves_gaps_even_without_other_rows():
    class Strict(sm.BinaryMetrics):
        def compute(self):
            if self.omitted:
                raise InputError("some rows have no score")
            return super().compute()

    m = Strict(nan_policy="omit")
    m.update([0, 1], [np.nan, np.nan])
    found = {record.metric: record.value for record in sm.snapshot(m)}
    assert found["count"] == 0
    assert np.isnan(found["recall"])
