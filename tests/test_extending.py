"""Users' subclasses and kinds, and the contract kit itself."""

import copy
import dataclasses
import functools
import pickle

import cloudpickle
import numpy as np
import pytest
from kinds import NESTINGS, WRAPPERS, arguments, full, make
from own_kind import MeanError
from support import ROOT, binary, filled, run_python

import streammetrics as sm
from streammetrics import testing

ROWS = arguments("binary", 24)


class Profit(sm.BinaryMetrics):
    def __init__(self, gain):
        super().__init__(thresholds=[0.25])
        self.gains = [gain]

    def profit(self):
        return self.gains[0] * self.confusion_matrix().tp

    def compute(self):
        return {**super().compute(), "profit": self.profit()}


class Flipped(sm.BinaryMetrics):
    def check(self, y_true, y_score, **keywords):
        return super().check(y_true, 1 - np.asarray(y_score), **keywords)


# Each template that `kinds.py` lacks, with some rows as keywords for `update`.
OWN_KINDS = {
    "error": (MeanError(2), ROWS),
    "profit": (Profit(3), ROWS),
    "flipped": (Flipped(), ROWS),
}


@pytest.mark.parametrize("check", testing.CHECKS)
@pytest.mark.parametrize("nesting", NESTINGS)
@pytest.mark.parametrize("name", OWN_KINDS)
def test_own_kinds_and_subclasses_keep_the_contract(name, nesting, check):
    template, rows = OWN_KINDS[name]
    for wrapper in reversed(nesting.split()):
        template = WRAPPERS[wrapper](template)
    given = arguments(f"{nesting}binary", len(next(iter(rows.values()))))
    check(template, rows | {key: given[key] for key in ("groups", "timestamp") if key in given})


@pytest.mark.parametrize("groups", [{}, {"groups": "DE"}])
def test_a_join_gives_an_own_kind_whole_rows_and_a_bad_one_costs_one(groups):
    target = sm.Window(sm.Grouped(MeanError()), size="1d") if groups else MeanError()
    join = sm.LabelJoin(target, max_wait="1h")
    join.add_labels(0, 1, timestamp=0)
    join.add_predictions([0, 1, 2, 3], [0.75, 0.5, np.nan, 0], timestamp=0, **groups)
    with pytest.raises(TypeError, match="sample_weight"):
        join.add_predictions([4], [0.5], timestamp=0, sample_weight=[2], **groups)
    join.add_labels([1, 2, 3], [0, 1, "unknown"], timestamp=0)
    join = sm.from_bytes(join.to_bytes())
    assert join.current().compute() == {"count": 2, "error": 0.375}
    join.advance(7200)
    assert (join.current().compute(), join.expired) == ({"count": 2, "error": 0.375}, 2)


def test_an_infinite_sum_is_saved_with_the_other_groups():
    with np.errstate(over="ignore"):
        m = filled(sm.Grouped(MeanError()), [1e308, 1], [-1e308, 0.25], groups=["DE", "FR"])
    assert pickle.loads(pickle.dumps(m)).table()["error"] == [np.inf, 0.75]


def test_a_join_refuses_a_subclass_that_converts_its_rows():
    with pytest.raises(ValueError, match="Flipped's own check"):
        sm.LabelJoin(sm.Grouped(Flipped()), max_wait="1h")


def test_a_subclass_survives_with_its_attributes_even_within_wrappers():
    m = filled(Profit(3), [1, 1], [0.3, 0.9])
    for twin in m.copy(), copy.deepcopy(m), pickle.loads(pickle.dumps(m)), m + m.empty(), sum([m]):
        assert (type(twin), twin.profit()) == (Profit, 6)
    assert copy.deepcopy(m).gains is not m.gains
    nested = filled(sm.Window(sm.Grouped(Profit(5)), size="1h"), 1, 0.9, groups="a", timestamp=0)
    groups = pickle.loads(pickle.dumps(nested)).current()
    assert (groups["a"].profit(), groups.table()["profit"], groups.mean("profit")) == (5, [5], 5)


def test_the_bytes_of_a_subclass_open_where_it_is_unknown():
    m = filled(Profit(3), [1], [0.3])
    assert sm.from_bytes(m.to_bytes()) == binary([1], [0.3], thresholds=[0.25])
    assert type(sm.from_bytes(m.to_bytes())) is sm.BinaryMetrics


@pytest.mark.parametrize("wrap", [lambda m: m, lambda m: sm.Window(m, size="1d")])
def test_no_short_cut_skips_a_check_of_ones_own(wrap):
    m = wrap(Flipped())
    for _ in range(3):
        m.update(1, 0.1)
        m.update(np.ones(2), np.full(2, 0.1))
        assert m.compute()["recall"] == 1


def test_loading_imports_nothing_that_a_state_names(tmp_path):
    filled(MeanError(), **ROWS).save(tmp_path / "state")
    code = """
import sys, streammetrics as sm
try:
    sm.load(sys.argv[1])
except sm.DamagedStateError as error:
    print(error, "own_kind" in sys.modules)
import own_kind
print(sm.load(sys.argv[1]).count)
"""
    refusal, count = run_python(code, tmp_path / "state", cwd=ROOT / "examples").splitlines()
    assert "import the module that defines it" in refusal
    assert (refusal.split()[-1], count) == ("False", "24")


def test_a_built_in_kind_cannot_be_replaced():
    with pytest.raises(ValueError, match="built in"):

        class Impostor(MeanError, kind="binary"):
            pass


def test_options_are_frozen_and_show_what_differs():
    m = sm.BinaryMetrics(pos_label="spam", thresholds=0.7)
    assert repr(m.options) == "BinaryOptions(thresholds=(0.7,), pos_label='spam')"
    assert repr(m).endswith("thresholds=(0.7,), pos_label='spam')")
    with pytest.raises(dataclasses.FrozenInstanceError):
        m.options.max_bins = 99
    assert full("window grouped binary").options.template.options.template == make("binary")
    with pytest.raises(ValueError, match="power=2"):
        MeanError(1).merge(MeanError(2))


class Hooked(sm.BinaryMetrics):
    __slots__ = ("gain", "never_set")

    def __init__(self, hook):
        super().__init__()
        self.gain, self.hooks = 2, HOOKS[hook](self)

    def hits(self, times=1):
        return times * self.gain * self.confusion_matrix().tp

    def compute(self):
        hook = self.hooks if callable(self.hooks) else self.hooks[0]
        return super().compute() | {"hits": hook()}


HOOKS = {
    "method": lambda m: m.hits,
    "partial": lambda m: functools.partial(m.hits, times=1),
    "partial of a function": lambda m: functools.partial(Hooked.hits, m),
    "list": lambda m: [m.hits, len],
    "dict": lambda m: {0: m.hits},
    "closure": lambda m: lambda *, times=1: m.hits(times),
}


@pytest.mark.parametrize("hook", HOOKS)
def test_slots_and_functions_of_the_model_follow_it_into_each_twin(hook):
    pickler = cloudpickle if hook == "closure" else pickle
    m = Hooked(hook)
    for twin in m.copy(), copy.deepcopy(m), pickler.loads(pickler.dumps(m)), m + m:
        assert filled(twin, 1, 0.9).copy().compute()["hits"] == 2
    groups = filled(sm.Grouped(m), [1, 1, 1], [0.9, 0.9, 0.9], groups=list("abb"))
    for twin in groups, pickler.loads(pickler.dumps(groups)):
        assert twin.table()["hits"] == [2, 4]


@pytest.mark.parametrize("power", [(1, 2), [1, 2], {"a": [(1,), 2]}], ids=str)
def test_an_option_is_loaded_as_it_was_given(power):
    m = sm.Grouped(MeanError(power))
    assert (m + sm.from_bytes(m.to_bytes())).options.template.options.power == power


def test_a_batch_refuses_infinity_unless_it_is_a_value():
    with pytest.raises(sm.InputError, match="y_score is infinite at row 2"):
        sm.Batch.read([0, 1, 1], y_score=[np.inf, 1, -np.inf])
    assert sm.Batch.read(z=[np.inf], may_be_infinite=["z"])["z"] == [np.inf]
    with pytest.raises(sm.InputError, match="z is missing at row 1"):
        sm.Batch.read(z=[np.inf, None], may_be_infinite=["z"])


@pytest.mark.parametrize("name", ["group", "pane", "omitted", "weight"])
def test_a_batch_refuses_the_names_of_its_own_columns(name):
    with pytest.raises(TypeError, match=f"own column '{name}'"):
        sm.Batch.read(**{name: [1]})


class Altered(Profit):
    def compute(self):
        return super().compute() | {"precision": -1.0, "loss": self.log_loss()}


@pytest.mark.parametrize("wrap", [lambda m: m, sm.Grouped], ids=["bare", "grouped"])
def test_the_results_of_a_subclass_reach_snapshots(wrap):
    m = wrap(Altered(10))
    m.update([1, 0], [0.9, 0.2], **{"groups": "a"} if isinstance(m, sm.Grouped) else {})
    table = sm.snapshot(m).table()
    found = set(zip(table["metric"], table["value"], strict=True))
    assert {("profit", 10), ("precision", -1)} <= found
    assert ("precision", 1) not in found


@pytest.mark.parametrize("kind", ["binary", "multiclass", "multilabel", "paired"])
@pytest.mark.parametrize("start", ["compute", "compute_all"])
def test_a_table_of_all_metrics_has_what_a_subclass_makes_of_the_results(kind, start):
    plain = make(kind)

    class Doubled(type(plain)):
        def compute(self):
            results = super().compute() if start == "compute" else self.compute_all()
            return {name: 2 * value for name, value in results.items()} | {"own": 7}

    m = Doubled(**vars(plain.options))
    for model in plain, m:
        model.update(**arguments(kind, 24))
    doubled = {name: 2 * value for name, value in getattr(plain, start)().items()} | {"own": 7}
    assert m.compute() == pytest.approx(doubled, nan_ok=True)
    grouped = sm.Grouped(m.empty())
    grouped.update(**arguments(kind, 24), groups="a")
    row = {name: column[0] for name, column in grouped.table("all").items()}
    assert row == pytest.approx(plain.compute_all() | doubled | {"group": "a"}, nan_ok=True)


def test_a_group_that_a_subclass_refuses_costs_one_row_of_the_table():
    m = sm.Grouped(Altered(10))
    m.update([1, 0, 1, 0], [0.9, 0.2, -1, 0.3], groups=list("aabb"))
    assert m.table()["profit"] == pytest.approx([10, np.nan], nan_ok=True)
