"""The contract kit passes a sound kind, and finds each of the faults that one might have."""

import math
from dataclasses import asdict, dataclass, replace

import numpy as np
import pytest

import streammetrics as sm
from streammetrics import testing

RNG = np.random.default_rng(0)
ROWS = {"value": RNG.random(24) + 1, "sample_weight": RNG.random(24) + 0.5}


@dataclass(frozen=True)
class SpreadOptions(sm.Options):
    unit: object = 1


@dataclass(frozen=True)
class Moments(sm.State):
    size: int = 0
    weight: float = 0.0
    total: float = 0.0
    squares: float = 0.0
    least: float = math.inf

    def add(self, batch):
        x, w = batch["value"], np.ones(batch.size) if batch.weights is None else batch.weights
        return merge(self, [Moments(batch.size, *map(float, (w.sum(), w @ x, w @ x**2, x.min())))])

    def merge(self, others):
        return merge(self, others)

    def scaled(self, factor):
        sums = (factor * value for value in (self.weight, self.total, self.squares))
        return Moments(self.size, *sums, self.least)

    def dump(self):
        return asdict(self)

    def load(self, saved):
        return Moments(**saved)


def merge(first, others):
    *sums, least = zip(*(vars(part).values() for part in (first, *others)), strict=True)
    return Moments(*map(sum, sums), min(least))


class Spread(sm.Accumulator):
    def __init__(self, unit=1):
        super().__init__(SpreadOptions(unit), Moments())

    def check(self, value, sample_weight=None):
        return sm.Batch.read(sample_weight, value=value)

    def compute(self):
        state = self.state
        mean = state.total / (state.weight or math.nan)
        return {"count": state.size, "mean": mean, "least": state.least}

    def compute_all(self):
        return self.compute() | {"power": self.state.squares / (self.state.weight or math.nan)}


class Unweighted(Spread, kind="unweighted_spread"):
    def check(self, value):
        return sm.Batch.read(value=value)


add, scaled, start = Moments.add, Moments.scaled, Spread.__init__


def in_place(method):
    def changed(self, argument):
        vars(self).update(vars(method(self, argument)))
        return self

    return changed


def check_in_place(self, value, sample_weight=None):
    batch = sm.Batch.read(sample_weight, value=value)
    if np.ndim(value) and len(value) == len(ROWS["value"]) and value is not ROWS["value"]:
        batch["value"][:] = -batch["value"]
    return batch


def merge_by_shares(self, others):
    """As Welford's update does, unless it guards against two empty states."""
    whole = merge(self, others)
    return whole if whole.weight else replace(whole, total=math.nan)


def start_with_a_helper(self, unit=1):
    start(self, unit)
    self.helper = type("Helper", (), {"model": self})


FAULTS = {
    "add in place": (Moments, {"add": in_place(add)}, "add changed the state"),
    "add counts batches": (
        Moments,
        {"add": lambda s, b: replace(add(s, b), size=s.size + 1)},
        "batches of 1",
    ),
    "add forgets the least so far": (
        Moments,
        {"add": lambda s, b: replace(add(s, b), least=float(b["value"].min()))},
        "batches of 1",
    ),
    "check in place": (Spread, {"check": check_in_place}, "the caller's value"),
    "merge in place": (Moments, {"merge": in_place(merge)}, "a merge"),
    "merge of the first": (Moments, {"merge": lambda s, o: merge(s, o[:1])}, "2 others"),
    "merge of the last": (Moments, {"merge": lambda s, o: merge(s, o[-1:])}, "2 others"),
    "merge of empty states": (Moments, {"merge": merge_by_shares}, "2 others"),
    "merge stops at an empty state": (
        Moments,
        {"merge": lambda s, o: merge(s, o) if all(part.size for part in o) else s},
        "4 others",
    ),
    "merge forgets what only compute_all shows": (
        Moments,
        {"merge": lambda s, o: replace(merge(s, o), squares=s.squares)},
        "a merge",
    ),
    "scaled forgets a sum": (
        Moments,
        {"scaled": lambda s, f: replace(scaled(s, f), squares=s.squares)},
        "a scaled state",
    ),
    "scaled does nothing": (Moments, {"scaled": lambda s, f: s}, "a scaled state"),
    "scaled scales what is no sum": (
        Moments,
        {"scaled": lambda s, f: replace(scaled(s, f), least=s.least / f)},
        "a scaled state",
    ),
    "scaled in place": (Moments, {"scaled": in_place(scaled)}, "scaled changed"),
    "compact loses a sum": (Moments, {"compact": lambda s: replace(s, total=0.0)}, "a pane"),
    "dump rounds": (
        Moments,
        {"dump": lambda s: asdict(s) | {"total": round(s.total, 3)}},
        "gave",
    ),
    "dump forgets a sum": (Moments, {"dump": lambda s: asdict(s) | {"squares": 0.0}}, "gave"),
    "dump spoils an empty state": (
        Moments,
        {"dump": lambda s: asdict(s) | {"least": s.least if s.size else 0.0}},
        "a state that was saved",
    ),
    "load forgets a sum": (Moments, {"load": lambda s, saved: Moments(saved["size"])}, "was saved"),
    "an option that JSON changes": (
        Spread,
        {"__init__": lambda self, unit=None: start(self, unit or {1: 2})},
        "options came back",
    ),
    "a result of NumPy's": (Spread, {"compute": lambda self: {"x": np.float32(0)}}, "float32"),
    "a result of the template": (
        Spread,
        {
            "__init__": start_with_a_helper,
            "compute": lambda self: {"count": self.helper.model.count},
        },
        "a twin of the template",
    ),
}


@pytest.mark.parametrize("check", testing.CHECKS)
def test_a_sound_kind_passes(check):
    check(Spread(), ROWS)
    check(Unweighted(), {"value": ROWS["value"]})


@pytest.mark.parametrize("fault", FAULTS)
def test_the_kit_finds_a_fault(monkeypatch, fault):
    owner, members, message = FAULTS[fault]
    for name, member in members.items():
        monkeypatch.setattr(owner, name, member)
    with pytest.raises(AssertionError, match=message):
        testing.check_accumulator(Spread(), ROWS)


@pytest.mark.parametrize("fault", [fault for fault in FAULTS if fault.startswith("scaled")])
def test_it_finds_a_fault_of_scaled_in_a_kind_without_weights(monkeypatch, fault):
    monkeypatch.setattr(Moments, "scaled", FAULTS[fault][1]["scaled"])
    with pytest.raises(AssertionError, match="scaled"):
        testing.check_accumulator(Unweighted(), {"value": ROWS["value"]})
