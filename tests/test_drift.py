"""Drift against SciPy on the rows, its error rates, and its tables."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kinds import NESTINGS, arguments, full, make
from scipy import stats
from scipy.spatial.distance import jensenshannon
from scipy.special import expit
from support import close, filled

import streammetrics as sm

RNG = np.random.default_rng(0)
SMOOTH = expit(RNG.normal(size=2000))


def scores_of(values, weights=None, **options):
    return filled(sm.ScoreDistribution(**options), values, sample_weight=weights)


def grouped(values, groups):
    return filled(sm.Grouped(sm.ScoreDistribution()), values, groups=groups)


@st.composite
def samples(draw):
    """Scores, whole weights, and their state: smooth, tied, or crowded so that bins overlap."""
    rng, rows = np.random.default_rng(draw(st.integers(0, 2**32))), draw(st.integers(300, 1500))
    values = rng.normal(draw(st.sampled_from([0, 0.3, 9])), 1, rows).round(draw(st.integers(0, 8)))
    if draw(st.booleans()):
        values[100:] = 0.3 + 1e-9 * values[100:]
    weights = rng.integers(1, draw(st.sampled_from([2, 5])), rows)
    max_bins = draw(st.sampled_from([16, 128, 1024, None]))
    parts = (scores_of(values[at], weights[at], max_bins=max_bins) for at in np.s_[:100, 100:])
    return values.repeat(weights), sum(parts)


@settings(max_examples=150)
@given(samples(), samples())
def test_distances_are_scipys_within_their_bounds(past, present):
    (a, reference), (b, current) = past, present
    found = sm.drift(reference, current, frequency_weights=True)
    edges = np.array(found.edges)
    p, q = (np.bincount(edges.searchsorted(x), minlength=len(edges) + 1) / len(x) for x in (a, b))
    ks = stats.ks_2samp(a, b, method="asymp").statistic
    expected = {
        "ks": ks,
        "wasserstein": stats.wasserstein_distance(a, b),
        "jensen_shannon": jensenshannon(p, q, base=2),
        "psi": ((p.clip(1e-4) - q.clip(1e-4)) * np.log(p.clip(1e-4) / q.clip(1e-4))).sum(),
        "outside_share": np.mean((b < a.min()) | (b > a.max())),
        "p_value": stats.kstwobign.sf(ks / math.sqrt(1 / len(a) + 1 / len(b))),
    }
    for name, exact in expected.items():
        lower, upper = found.bounds(name)
        assert lower - 1e-9 <= exact <= upper + 1e-9, name
        assert lower <= getattr(found, name) <= upper, name
        if reference.options.max_bins is current.options.max_bins is None:
            assert lower == upper, name


def test_cells_are_the_references_deciles_and_a_tie_has_its_own():
    found = sm.drift(scores_of(SMOOTH), scores_of(SMOOTH**2))
    assert found.edges == close(np.quantile(SMOOTH, np.arange(1, 10) / 10, method="inverted_cdf"))
    for moved in 0.2, 0.9:
        found = sm.drift(scores_of([0.8] * 100), scores_of([moved] * 100))
        assert (found.ks, found.jensen_shannon, found.outside_share) == (1, 1, 1)


def test_float32_scores_tie_with_their_float64():
    tied = SMOOTH.round(1)
    wide, narrow = scores_of(tied), scores_of(tied.astype(np.float32))
    for found in sm.drift(wide, narrow), sm.drift(narrow, wide):
        assert (found.ks, found.psi, found.outside_share, found.p_value) == (0, 0, 0, 1)


def test_an_infinite_score_moves_ks_by_one_row():
    found = sm.drift(scores_of(SMOOTH), scores_of([*SMOOTH, math.inf]))
    assert [found.ks, found.outside_share] == close([1 / 2001] * 2)
    assert (found.wasserstein, found.has_drifted) == (math.inf, False)


@pytest.mark.parametrize("shape", ["smooth", "tied", "weighted", "classes"])
def test_noise_is_rarely_drift_even_with_no_tolerance(shape):
    rng = np.random.default_rng(1)

    def sample(kind, **keywords):
        rows = np.size(keywords.get("groups", np.empty(50_000)))
        values = rng.dirichlet(np.ones(3), rows) if shape == "classes" else rng.random(rows)
        weights = rng.exponential(size=rows) ** 2 if shape == "weighted" else None
        values = values.round(1) if shape == "tied" else values
        return filled(kind, values, sample_weight=weights, **keywords)

    template = sm.ScoreDistribution(classes=3 if shape == "classes" else None)
    current = sample(sm.Grouped(template), groups=np.arange(40_000) // 100)
    table = sm.drift(sample(template.empty()), current, tolerance=0)
    assert np.mean(table["has_drifted"]) <= 0.05


def test_a_quarter_of_a_deviation_is_found_and_the_tolerance_decides():
    reference, current = (scores_of(expit(RNG.normal(at, size=5000))) for at in (0, 0.25))
    assert sm.drift(reference, current).has_drifted
    lenient = sm.drift(reference, current, tolerance=0.15)
    assert lenient.p_value < 1e-6
    assert not lenient.has_drifted


def test_the_scale_of_weights_matters_only_for_frequencies():
    reference, light, heavy = (
        scores_of(SMOOTH),
        *(scores_of(SMOOTH[:40] ** 1.3, np.full(40, weight)) for weight in (1e-20, 1000)),
    )
    plain = sm.drift(reference, scores_of(SMOOTH[:40] ** 1.3))
    assert [sm.drift(reference, m).ks_limit for m in (light, heavy)] == close([plain.ks_limit] * 2)
    assert sm.drift(reference, heavy, frequency_weights=True).has_drifted > plain.has_drifted


def test_weighted_ties_keep_their_power_in_every_path():
    rng, rows = np.random.default_rng(2), 100_000
    y, tied, weights = rng.integers(0, 2, rows), rng.integers(0, 3, rows) / 4, rng.random(rows)
    groups = filled(make("grouped binary"), y, tied, sample_weight=weights, groups=np.zeros(rows))
    for m in sm.evaluate(y, tied, sample_weight=weights), groups.total(), groups[0]:
        state = sm.from_bytes(m.to_bytes()).state
        assert state.effective_rows == close(weights.sum() ** 2 / (weights**2).sum())


def test_classes_drift_by_their_shares_or_by_their_top_probability():
    y, rows = RNG.integers(0, 3, 3000), RNG.dirichlet([3, 1, 1], 3000)
    reference = sm.evaluate(y, rows, classes=3)
    swapped = sm.drift(reference, scores_of(rows[:, ::-1], classes=3))
    shares = np.bincount(rows.argmax(axis=1)) / 3000
    assert (swapped.ks, swapped.has_drifted) == (0, True)
    assert swapped.class_shift == close(shares[0] - shares[2])
    timid = sm.drift(reference, scores_of(rows / 2 + 1 / 6, classes=3))
    assert (timid.class_shift, timid.has_drifted) == (0, True)
    said = sm.drift(reference, sm.evaluate(y, y_pred=y, classes=3))
    assert said.has_drifted
    assert math.isnan(said.ks)


@pytest.mark.parametrize("nesting", NESTINGS[1:])
@pytest.mark.parametrize("leaf", ["scores", "binary", "class_scores"])
def test_a_table_has_the_rows_of_the_accumulators_own(nesting, leaf):
    reference, current = full(leaf, seed=1), full(nesting + leaf)
    table, own = sm.drift(reference, current), current.table(["count"])
    assert {name: table[name] for name in own} == own
    if nesting.startswith("window"):
        last = list(current.panes().values())[-1]
        last = last.total() if "grouped" in nesting else last
    else:
        last = current["west"].current() if "window" in nesting else current["west"]
    expected = sm.drift(
        reference, last, false_alarm=0.05 / np.count_nonzero(own["count"])
    ).compute()
    assert {name: table[name][-1] for name in expected} == close(expected)
    assert sm.drift(reference, make(nesting + leaf)) == {name: [] for name in table}


def test_a_group_has_its_own_reference_where_that_is_enough():
    reference = grouped(
        [*SMOOTH, *SMOOTH / 9, *SMOOTH[:10]], ["a"] * 2000 + ["b"] * 2000 + ["c"] * 10
    )
    current = grouped([*SMOOTH[:500], *SMOOTH[:1500] / 9], np.repeat(["a", "b", "c", "d"], 500))
    table = sm.drift(reference, current)
    assert table["reference"] == ["group", "group", "all", "all"]
    assert table["reference_count"] == [2000, 2000, 4010, 4010]
    assert table["has_drifted"] == [False, False, True, True]


@pytest.mark.parametrize("nesting", ["window grouped ", "grouped window "])
def test_a_reference_with_a_window_gives_all_its_rows(nesting):
    rows = arguments(nesting + "binary")
    table = sm.drift(full(nesting + "binary"), full("grouped scores"))
    assert table["reference_count"] == np.unique(rows["groups"], return_counts=True)[1].tolist()


def test_no_current_rows_are_no_drift():
    found = sm.drift(scores_of(SMOOTH), sm.ScoreDistribution())
    assert (found.has_drifted, found.count) == (False, 0)
    assert np.isnan([found.ks, found.p_value, *found.bounds("psi")]).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: sm.drift(scores_of(SMOOTH[:49]), m), "has 49 rows, and drift needs 50"),
        (lambda m: sm.drift(m.empty(), m), "has 0 rows"),
        (lambda m: sm.drift(scores_of(SMOOTH[:99], [1e6] + [1] * 98), m), "99 rows, whose weights"),
        (lambda m: sm.drift(m, m, tolerance=3), "tolerance"),
        (lambda m: sm.drift(m, SMOOTH), "count arrays"),
        (lambda m: sm.drift(m, scores_of(SMOOTH, from_logits=True)), "from_logits"),
        (lambda m: sm.drift(m, full("class_scores")), "classes"),
        (lambda m: sm.drift(m, sm.evaluate([0, 1], y_pred=[1, 1])), "drift needs scores"),
        (lambda m: sm.drift(grouped(SMOOTH, {"shop": 1}), grouped(SMOOTH, 1)), "grouped by"),
        (lambda m: sm.drift(m, m).bounds("count"), "choose from ks"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call(scores_of(SMOOTH))
