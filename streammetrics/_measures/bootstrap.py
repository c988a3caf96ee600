"""Resample a sketch, for the metrics whose noise has no formula."""

from collections.abc import Callable

import numpy as np

from .._inputs.arrays import Array
from .._sketch.bins import HIGH, Bins, is_out_of_range, joined_runs
from .._sketch.table import BinTable

_RESAMPLES = 1000
_COARSE_BINS = 128  # for each class; finer bins do not change the spread of a metric
_MAX_ROWS = 2.0**62


def resampled(metric: Callable[[Bins], Array], bins: Bins, row_weights: Array, seed: int) -> Array:
    """The metric in resamples of coarser bins, moved by what the coarseness itself changed."""
    ranges, weights = _coarse(bins)
    counts = weights / row_weights
    rows = min(max(round(counts.sum()), 1), int(_MAX_ROWS))
    draws = np.random.default_rng(seed).multinomial(rows, counts.ravel() / counts.sum(), _RESAMPLES)
    # The first segment is the coarse table itself, and each of the others is a resample.
    tables = np.vstack([weights, draws.reshape(-1, 2) * row_weights]).reshape(-1, len(ranges), 2)
    values = metric(tiled(ranges, tables, rows, bool((row_weights != 1).any()), bins.out_of_range))
    fine, coarse = metric(bins), values[0]
    values = values[1:] if fine == coarse else values[1:] + (fine - coarse)
    return np.asarray(values[~np.isnan(values)])


def tiled(
    ranges: Array,
    weights: Array,
    rows: int | Array,
    weighted: bool,
    out_of_range: int | Array = 0,
    is_float32: bool | Array = False,
) -> Bins:
    """Many sketches whose bins have the same ranges, from weights by sketch, bin and class."""
    table = BinTable(np.tile(ranges, (len(weights), 1)), weights.reshape(-1, 2))
    offsets = np.arange(len(weights) + 1) * len(ranges)
    return Bins(table, rows, 0, weighted, False, out_of_range, is_float32, offsets)


def _coarse(bins: Bins) -> BinTable:
    """Equal shares of each class, finer towards both ends, with heavy bins left alone."""
    table, r = bins.likeliest().table, bins.estimate
    if table.size <= 4 * _COARSE_BINS:
        return table
    tail = np.geomspace(1e-7, 0.05, _COARSE_BINS // 4)
    shares = np.concatenate([tail, np.linspace(0, 1, _COARSE_BINS), 1 - tail])
    cuts = np.concatenate([above.searchsorted(shares * above[-1]) for above in (r.tp, r.fp)])
    # Sentinels and infinite logits stay apart from the scores beside them.
    high = table.ranges[:, HIGH]
    borders = np.flatnonzero(np.diff(is_out_of_range(high)) | np.diff(np.isinf(high))) + 1
    starts = np.concatenate([[0], table.size - cuts, table.size - cuts + 1, borders])
    return joined_runs(table, np.unique(starts[starts < table.size]))
