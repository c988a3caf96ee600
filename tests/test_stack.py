"""A stack answers just as a list of plain sketches does."""

import copy
import tracemalloc
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streammetrics._inputs.label_rows import SKIP
from streammetrics._sketch import stack as stack_module
from streammetrics._sketch.packing import pack, pack_integers, unpack, unpack_integers
from streammetrics._sketch.sketch import Sketch
from streammetrics._sketch.stack import SketchStack
from streammetrics.exceptions import DamagedStateError

EDGES = np.array([0.5])
EMPTY = Sketch(64, EDGES)  # too few bins for any state to count as crowded
SPECIAL = [0.0, -0.0, 0.5, 1.0, 1.0005, 2.0, -3.0, np.inf, -np.inf]


def plain(saved):
    """A dump that can be compared."""
    if isinstance(saved, dict):
        return {key: plain(value) for key, value in saved.items()}
    if isinstance(saved, list):
        return [*map(plain, saved)]
    return saved.tobytes() if isinstance(saved, np.ndarray) else saved


def arrays_in(saved):
    if isinstance(saved, dict | list):
        values = saved.values() if isinstance(saved, dict) else saved
        return [array for value in values for array in arrays_in(value)]
    return [saved] if isinstance(saved, np.ndarray) else []


def random_rows(rng, shape, kind="smooth", dtype=np.float32, is_weighted=False):
    scores = rng.random(shape)
    if kind == "ties":
        scores = scores.round(1)
    elif kind == "special":
        scores = np.where(rng.random(shape) < 0.5, rng.choice(SPECIAL, shape), scores)
    # Sums of these weights are exact in any order.
    weights = rng.choice([0.25, 1.0, 3.0], len(scores)) if is_weighted else None
    return scores.astype(dtype), (rng.random(shape) < 0.4).view(np.uint8), weights


def random_stack(size, rows, empty=EMPTY, seed=0, **options):
    rng = np.random.default_rng(seed)
    slots = (size * rng.random(rows) ** 3).astype(np.int32)
    return SketchStack(empty).add(slots, size, *random_rows(rng, rows, **options))


def fed(sketch, scores, flags, weights, chosen):
    if not chosen.any():
        return sketch
    return sketch.add(scores[chosen], flags[chosen], None if weights is None else weights[chosen])


def assert_same(stack, sketches, empty=EMPTY):
    assert [plain(stack[i].dump()) for i in range(len(stack))] == [
        plain(sketch.dump()) for sketch in sketches
    ]
    assert stack.rows.tolist() == [sketch.rows for sketch in sketches]
    assert stack.positive_rows.tolist() == [sketch.positive_rows for sketch in sketches]
    segments = [(bins, i) for bins in stack.bins() for i in range(len(bins.offsets) - 1)]
    for (bins, i), sketch in zip(segments, sketches, strict=True):
        wanted = sketch.bins()
        np.testing.assert_array_equal(bins.table.part(*bins.offsets[i : i + 2]), wanted.table)
        for fact in "rows", "positive_rows", "out_of_range", "weighted", "is_float32":
            assert getattr(bins, fact)[i] == getattr(wanted, fact)
    assert plain(stack.dump()) == plain(SketchStack(empty, sketches).dump())


ROWS = st.fixed_dictionaries(
    {
        "kind": st.sampled_from(["smooth", "ties", "special"]),
        "dtype": st.sampled_from([np.float32, np.float32, np.float64]),
        "is_weighted": st.sampled_from([False, False, True]),
    }
)
STEPS = *["add", "add_columns"] * 2, "merge", "move", "compact", "reload", "rebuild", "read"


@settings(max_examples=max(settings().max_examples, 150))
@given(
    st.lists(st.tuples(st.sampled_from(STEPS), st.sampled_from([1, 5, 40, 300]), ROWS), max_size=8),
    st.integers(0, 2**32),
)
def test_any_history_gives_what_plain_sketches_give(steps, seed):
    rng = np.random.default_rng(seed)
    stack, sketches, history = SketchStack(EMPTY), [], []
    limits = {"_MIN_WAITING_ROWS": 200, "_MAX_MATRIX_ROWS": 60, "_STEP_SCORES": 40}
    with (
        mock.patch.multiple(stack_module, **limits),
        mock.patch.multiple("streammetrics._sketch.slots", CHUNK=50, _MIN_PACKED_ROWS=20),
    ):
        for step, rows, options in steps:
            history.append((stack, sketches))
            size = max(len(stack) + int(rng.integers(3)), 1)
            grown = sketches + [EMPTY] * (size - len(sketches))
            if step == "add":
                slots = (size * rng.random(rows) ** 2).astype(np.int32)
                batch = random_rows(rng, rows, **options)
                stack = stack.add(slots, size, *batch)
                sketches = [fed(sketch, *batch, slots == i) for i, sketch in enumerate(grown)]
            elif step == "add_columns":
                scores, truth, weights = random_rows(rng, (rows, size), **options)
                flags = truth
                if rng.random() < 0.5:
                    truth = rng.integers(size, size=rows, dtype=np.int32)
                    flags = (truth[:, None] == np.arange(size)).view(np.uint8)
                else:
                    flags[rng.random(flags.shape) < rng.choice([0, 0.9], size)] = SKIP
                columns = [weights] * size
                if weights is not None and rng.random() < 0.5:
                    weights = weights[:, None] * rng.integers(1, 4, (rows, size))
                    columns = weights.T
                stack = stack.add_columns(scores, truth, weights)
                sketches = [
                    fed(sketch, scores[:, i], flags[:, i], columns[i], flags[:, i] != SKIP)
                    for i, sketch in enumerate(grown)
                ]
            elif step in ("merge", "move"):
                if step == "move":
                    stack, grown = SketchStack(EMPTY), [EMPTY] * size
                others = [(*other, rng.integers(-1, size, len(other[1]))) for other in history[-2:]]
                stack = stack.merge([(other, slots) for other, _, slots in others], size)
                sketches = list(grown)
                for _, theirs, slots in others:
                    for sketch, slot in zip(theirs, slots, strict=True):
                        if slot >= 0:
                            sketches[slot] = sketches[slot].merge([sketch])
            elif step == "compact":
                stack = stack.compact()
            elif step == "reload":
                stack = SketchStack(EMPTY).load(stack.dump(), len(stack))
            elif step == "rebuild":
                stack = SketchStack(EMPTY, sketches)
            else:
                assert_same(stack, sketches)
        for earlier in [(stack, sketches), *history]:
            assert_same(*earlier)


def test_threads_and_long_runs_change_nothing(monkeypatch):
    rng, empty = np.random.default_rng(0), Sketch(16384, EDGES)
    slots = (200 * rng.random(600_000) ** 4).astype(np.int32)
    monkeypatch.setenv("STREAMMETRICS_THREADS", "3")
    for is_weighted in False, True:
        batch = random_rows(rng, len(slots), is_weighted=is_weighted)
        stack = SketchStack(empty).add(slots, 200, *batch)
        assert_same(stack, [fed(empty, *batch, slots == i) for i in range(200)], empty)


@pytest.mark.parametrize("rows", [10, 10_000])
def test_the_callers_arrays_are_not_kept(rows):
    def batch():
        return np.zeros(rows, np.int32), *random_rows(
            np.random.default_rng(0), rows, is_weighted=True
        )

    slots, *columns = reused = batch()
    stack = SketchStack(Sketch(None, EDGES)).add(slots, 2, *columns)
    matrix = columns[0][:, None]
    from_columns = SketchStack(Sketch(None, EDGES)).add_columns(
        matrix, columns[1][:, None], columns[2]
    )
    for column in reused:
        column[:] = 1
    wanted = plain(Sketch(None, EDGES).add(*batch()[1:]).dump())
    assert plain(stack[0].dump()) == plain(from_columns[0].dump()) == wanted


def test_stacks_that_grow_from_one_do_not_share_later_rows():
    rng, empty = np.random.default_rng(0), Sketch(None, EDGES)
    first, *later = (random_rows(rng, (5, 1), is_weighted=w) for w in (False, True, False, True))
    trunk = SketchStack(empty).add_columns(*first)
    for stack, batch in [(trunk.add_columns(*batch), batch) for batch in later]:
        wanted = empty
        for scores, flags, weights in first, batch:
            wanted = wanted.add(scores.ravel(), flags.ravel(), weights)
        assert_same(stack, [wanted], empty)


def test_a_read_that_was_interrupted_loses_and_repeats_nothing():
    batch = random_rows(np.random.default_rng(0), (100, 3000))
    stack, add = SketchStack(EMPTY).add_columns(*batch), Sketch.add
    calls = iter(range(2000))

    def interrupted(sketch, *rows):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return add(sketch, *rows)

    with mock.patch.object(Sketch, "add", interrupted), pytest.raises(KeyboardInterrupt):
        stack.dump()
    assert set(stack.add_columns(*batch).rows) == {200}
    assert set(stack.rows) == {100}


def test_a_small_batch_does_not_copy_a_large_stack():
    stack = random_stack(100_000, 300_000, Sketch(16384, EDGES))
    batch = random_rows(np.random.default_rng(1), 100)
    tracemalloc.start()
    stack.add(np.arange(100, dtype=np.int32), 100_001, *batch)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10_000


def test_weights_for_a_large_slot_take_no_memory_in_the_small_ones():
    batch = random_rows(np.random.default_rng(1), 100, dtype=np.float64, is_weighted=True)
    small = random_stack(30, 300).add(np.zeros(100, np.int32), 30, *batch).settled().small
    assert (small.scores.dtype, small.weights) == (np.float32, None)


def test_stacks_with_other_budgets_and_edges_merge():
    exact, coarse = Sketch(None, np.array([0.25])), Sketch(32, EDGES)
    others = [random_stack(6, 400, exact), random_stack(6, 200, coarse, seed=1)]
    merged = SketchStack(EMPTY).merge([(other, np.arange(6)) for other in others], 6)
    assert_same(merged, [EMPTY.merge([other[i] for other in others]) for i in range(6)])


@pytest.mark.parametrize(("rows", "is_exact"), [(150, True), (3000, False)])
def test_a_pool_is_exact_if_every_slot_is(rows, is_exact):
    stack = random_stack(30, rows)
    wanted = (Sketch(None, EDGES) if is_exact else EMPTY).merge([stack[i] for i in range(30)])
    assert stack.pooled().bins().is_exact == is_exact
    assert plain(stack.pooled().dump()) == plain(wanted.dump())


def test_an_unchanged_stack_dumps_the_same_objects():
    stack = random_stack(30, 3000)
    for kept in stack, stack.compact(), SketchStack(EMPTY).load(stack.dump(), 30):
        first, second = arrays_in(kept.dump()), arrays_in(kept.dump())
        assert all(a is b for a, b in zip(first, second, strict=True))


def test_a_tiny_stack_is_read_once_and_stays_unpacked():
    stack, other = (random_stack(30, 100, seed=seed) for seed in range(2))
    assert stack.compact().bins()[0] is stack.bins()[0]
    assert other.bins()[0].rows.tolist() == other.rows.tolist() != stack.rows.tolist()


def test_a_compact_stack_takes_under_four_bytes_a_float32_row():
    stack = random_stack(5, 20_000, Sketch(16384, EDGES)).compact()
    assert sum(array.nbytes for array in arrays_in(stack.dump())) < 4 * 20_000


def with_count(column, value):
    def damage(saved):
        counts = unpack_integers(saved["small"][0]["counts"], 6, None)
        counts[-1, column] = value
        saved["small"][0]["counts"] = pack_integers(counts)

    return damage


def with_bin(array, value):
    def damage(saved):
        table = unpack(saved["small"][0]["bins"], None)
        table[array][-1] = value
        saved["small"][0]["bins"] = pack(table)

    return damage


def with_slots(*slots):
    return lambda saved: saved.update(slots=pack_integers(np.array(slots)[:, None]))


DAMAGES = {
    "rows past the budget": with_count(0, 65),
    "more rows than weight": with_count(0, 64),
    "no positives": with_count(1, 0),
    "a negative count": with_count(2, -1),
    "fewer bins": with_count(5, 1),
    "a mixed bin": with_bin(0, (2, 3)),
    "no number": with_bin(0, np.nan),
    "out of order": with_bin(0, -1),
    "an empty bin": with_bin(1, 0),
    "half rows": with_bin(1, 0.5),
    "a lost chunk": lambda saved: saved["small"].pop(),
    "a lost sketch": lambda saved: saved["sketches"].pop(),
    "a slot past the end": with_slots(0, 10),
    "a sketch that should be small": lambda saved: saved.update(sketches=[EMPTY.dump()] * 2),
    "a repeated slot": with_slots(0, 0),
    "a sketch in a small slot": with_slots(0, 9),
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_stack_is_refused(damage):
    saved = copy.deepcopy(random_stack(10, 600).dump())
    assert len(saved["sketches"]) == 2
    DAMAGES[damage](saved)
    with pytest.raises(DamagedStateError):
        SketchStack(EMPTY).load(saved, 10)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_stack_with_changed_bytes_is_refused_or_works(is_weighted):
    whole, rng = random_stack(10, 100, is_weighted=is_weighted).dump(), np.random.default_rng(0)
    for _ in range(1000):
        saved = copy.deepcopy(whole)
        array = arrays_in(saved)[rng.integers(2)]
        array[rng.integers(len(array))] ^= 1 << rng.integers(8)
        try:
            stack = SketchStack(EMPTY).load(saved, 10)
        except DamagedStateError:
            continue
        doubled = stack.merge([(stack, np.arange(10))], 10)
        assert sum(bins.rows.sum() for bins in doubled.bins()) == 2 * stack.rows.sum()
