"""Cohen's kappa between ordered classes, from the occupied cells of a confusion matrix."""

import math
from typing import Literal, NamedTuple

import numpy as np

from .._inputs.arrays import Array
from .._sketch.bins import running_total
from .class_intervals import Jackknife, noise_in_cells
from .classes import sum_of_others
from .confusion import ratio

KappaWeights = Literal["linear", "quadratic"] | None


class OrderedCells(NamedTuple):
    """Arrays with an entry for each cell. A class is given by its place in the order."""

    truth: Array
    predicted: Array
    counts: Array
    row_weights: Array  # the weight that stands for one independent row

    def kappa(self, weights: KappaWeights) -> float:
        if weights not in (None, "linear", "quadratic"):
            raise ValueError(f'weights must be "linear", "quadratic" or None, not {weights!r}')
        if not len(self.counts):
            return math.nan
        shares, observed, expected = self._distances(weights)
        return float(1 - ratio(2 * shares @ observed, shares @ expected))

    def noise(self, weights: KappaWeights) -> Jackknife:
        """By the jackknife: how kappa changes if each cell in turn loses a row."""
        shares, observed, expected = self._distances(weights)
        step = float(self.row_weights.min())
        lost = step / self.counts.sum()
        disagreement = (shares @ observed - lost * observed) * (1 - lost)
        by_chance = shares @ expected / 2 - lost * (expected - lost * observed)
        shifts = 1 - ratio(disagreement, by_chance) - self.kappa(weights)
        return noise_in_cells(shifts, self.counts, self.row_weights, step)

    def _distances(self, weights: KappaWeights) -> tuple[Array, Array, Array]:
        """Each cell's share of the rows, its own distance, and two mean distances added up.

        Those are from its truth to all predictions, and from its prediction to all truths.
        """
        places, inverse = np.unique([self.truth, self.predicted], return_inverse=True)
        rows, columns = inverse.reshape(2, -1)
        shares = self.counts / self.counts.sum()  # Products of counts overflow.
        to_truths, to_predictions = (
            _mean_distances(weights, places, np.bincount(side, shares, len(places)))
            for side in (rows, columns)
        )
        gaps = np.abs(self.truth - self.predicted).astype(np.float64)
        own = {None: np.sign(gaps), "linear": gaps, "quadratic": gaps**2}[weights]
        return shares, own, to_predictions[rows] + to_truths[columns]


def _mean_distances(weights: KappaWeights, places: Array, shares: Array) -> Array:
    """From each of the rising places to rows that have these shares. No matrix is made."""
    if weights is None:
        return sum_of_others(shares)
    if weights == "quadratic":
        squares = (places - places @ shares) ** 2
        return np.asarray(squares + squares @ shares)
    steps = np.diff(places)
    to_lower = running_total(steps * shares.cumsum()[:-1])
    to_higher = running_total(steps[::-1] * shares[::-1].cumsum()[:-1])[::-1]
    return np.asarray(to_lower + to_higher)
