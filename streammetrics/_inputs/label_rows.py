"""What a valid multilabel row is."""

import math
from typing import NamedTuple

import numpy as np

from .. import _kernels
from ..exceptions import Argument, InputError
from . import sparse_batch
from .arrays import Array, ArrayLike, Shape, as_floats, row_shape
from .batch import ABSENT, Batch, keep_rows, mark_missing, start_batch
from .binary_rows import EXTREME_SCORES, BinaryRule
from .categories import Categories, Label, as_categories
from .classes import Classes, as_rows, chosen_axis, column_names, in_order_of
from .sparse import SparseRows, is_sparse

SKIP = 2  # In a matrix of flags, this cell counts for neither side.


class LabelRule(NamedTuple):
    """The options that say how to read multilabel rows. Each cell is read as a binary row."""

    labels: Classes
    class_axis: int | None
    cells: BinaryRule

    def batch(
        self, known: Label | None, y_true: ArrayLike, name: str, given: ArrayLike, weight: ArrayLike
    ) -> Batch:
        """Check rows into the matrices "flag" and "scores", with a column for each label.

        `given` is the argument `name`, and `known` the negative label of earlier rows. Predicted
        labels become extreme scores, and add the column "y_pred". The labels or `given` may be
        ABSENT, since a join gets them apart. A weight for each cell adds the matrix
        "cell_weights". Read the batch through `sparse_batch.dense_parts`, as it may stay sparse.
        """
        if weight is not None:
            weight = self.labels.in_column_order(weight, "sample_weight")
            weight = SparseRows.of(weight, "sample_weight").dense() if is_sparse(weight) else weight
            weight = as_floats(weight, "sample_weight")
        if not (is_sparse(y_true) or is_sparse(given)):
            return self._dense_batch(known, y_true, name, given, weight)
        if name == "y_score" and self.cells.from_logits and is_sparse(given):
            raise InputError(
                Argument(name),
                " is sparse, and as a logit the 0 of a cell that is not stored would be a positive "
                "prediction; pass the stored cells as probabilities, or pass dense logits",
            )
        # Shapes come first, so that a wrong one is refused before anything is made dense.
        present = {key: v for key, v in (("y_true", y_true), (name, given)) if v is not ABSENT}
        shape = self._shared_shape({key: tuple(np.shape(v)) for key, v in present.items()})
        axis = self._axis_of_labels(next(iter(present)), shape)
        truth = SparseRows.of(y_true, "y_true").as_labels() if is_sparse(y_true) else None
        other = SparseRows.of(given, name) if is_sparse(given) else None
        other = other.as_labels() if other and name == "y_pred" else other

        def dense(rows: Array | None = None, weight: Array | None = None) -> Batch:
            labels = truth.dense(rows) if truth else y_true
            predictions = other.dense(rows) if other else given
            return self._dense_batch(known, labels, name, predictions, weight)

        is_large = axis == 1 and math.prod(shape) > sparse_batch.DENSE_CELLS
        if truth and other and is_large and np.shape(weight) != shape:
            y_true = given = None  # The batch must not keep the caller's matrices alive.
            return sparse_batch.checked(truth.shape, dense, weight)
        return dense(weight=weight)

    def _dense_batch(
        self, known: Label | None, y_true: ArrayLike, name: str, given: ArrayLike, weight: ArrayLike
    ) -> Batch:
        arrays = self._converted(y_true, name, given)
        shape = self._shared_shape({key: array.codes.shape for key, array in arrays.items()})
        axis = self._axis_of_labels(next(iter(arrays)), shape)
        rows = shape[:axis] + shape[axis + 1 :]
        is_for_cells = shape[axis] > 1 and getattr(weight, "shape", ()) == shape
        batch = start_batch(rows, None if is_for_cells else weight)

        def as_matrix(cells: Array) -> Array:
            matrix = as_rows(cells.reshape(shape), axis)
            return matrix if batch.kept is None else matrix[batch.kept]

        if y_true is ABSENT:
            if not rows or row_shape(rows) != row_shape(shape[:1]):
                raise InputError(Argument(name), f" has shape {shape}; pass one row for each id")
            batch.columns["scores"] = as_matrix(arrays[name].codes)
            is_lacking = arrays[name].matching(None)
            if is_for_cells:
                start_batch(shape, weight)  # This checks the weights.
                is_lacking = is_lacking & (weight != 0)
            is_missing = np.asarray(as_matrix(is_lacking).any(axis=1))
            mark_missing(batch, {name: is_missing}, self.cells.nan_policy)
            return batch
        cell_weights = weight if is_for_cells else _kept_cells(batch, shape, axis)
        cells = self._checked_cells(known, arrays, cell_weights)
        batch.negative = cells.negative
        batch.columns["flag"] = as_matrix(_every_cell(cells, "flag", SKIP))
        if name == "y_pred":
            batch.columns["scores"] = EXTREME_SCORES[as_matrix(_every_cell(cells, name, 0))]
            batch.columns[name] = True
        elif given is not ABSENT:
            batch.columns["scores"] = as_matrix(arrays[name].codes)
        if "omitted" in cells.columns:
            batch.columns["omitted"] = as_matrix(_every_cell(cells, "omitted", 0)).any(axis=1)
        if is_for_cells:
            weights = batch.columns["cell_weights"] = as_matrix(_every_cell(cells, "weight", 0))
            batch.columns["weight"] = np.empty(batch.size)
            _kernels.mean_weights(weights, batch["weight"])
        if cells.kept is None:
            return batch
        # A row whose cells are all ignored leaves no trace.
        return keep_rows(batch, (batch["flag"] != SKIP).any(axis=1))

    def _converted(self, y_true: ArrayLike, name: str, given: ArrayLike) -> dict[str, Categories]:
        """The arguments that are present. Data frames are lined up by their column names."""
        arrays = {}
        if y_true is not ABSENT:
            y_true = self.labels.in_column_order(y_true, "y_true")
            arrays["y_true"] = as_categories(y_true, "y_true")
        if given is not ABSENT:
            given = self.labels.in_column_order(given, name)
            if wanted := column_names(y_true):
                given = in_order_of(wanted, given)
            is_score = name == "y_score"
            arrays[name] = (
                Categories(as_floats(given, name), None) if is_score else as_categories(given, name)
            )
        for argument, array in arrays.items():
            # A column of lists lacks its second axis if all are null. A single row has none.
            if array.codes.ndim == 1 and array.matching(None).all():
                width = len(self.labels)
                if y_true is ABSENT or {a.codes.shape for a in arrays.values()} != {(width,)}:
                    codes = array.codes[:, np.newaxis].repeat(width, 1)
                    arrays[argument] = Categories(codes, array.names)
        return arrays

    def _shared_shape(self, shapes: dict[str, Shape]) -> Shape:
        shape, *others = shapes.values()
        if others and others != [shape]:
            raise InputError(
                Argument(list(shapes)[1]),
                f" has shape {others[0]} but ",
                Argument("y_true"),
                f" has {shape}; both need a column for each of the {len(self.labels)} labels",
            )
        return shape

    def _axis_of_labels(self, name: str, shape: Shape) -> int:
        ndim, width = len(shape), len(self.labels)
        if self.class_axis is None and shape[1:] == (width,):
            return 1  # the usual case, without the search below
        fitting = [axis for axis in range(ndim) if shape[axis] == width]
        found = Argument(name), f" has shape {shape}"
        if not fitting:
            raise InputError(*found, f"; pass a column for each of the {width} labels")
        # The first axis is the batch, so it leaves no doubt if it is as long.
        is_plain = self.class_axis is None and (width == 1 or shape[1:].count(width) < 2)
        return chosen_axis(fitting, -1 if ndim == 1 or is_plain else self.class_axis, ndim, *found)

    def _checked_cells(
        self, known: Label | None, arrays: dict[str, Categories], weights: Array | None
    ) -> Batch:
        if "y_pred" in arrays:
            return self.cells.predicted_batch(known, arrays["y_true"], arrays["y_pred"], weights)
        scores = arrays["y_score"].codes if "y_score" in arrays else ABSENT
        return self.cells.batch(known, arrays["y_true"], weights, y_score=scores)


def _kept_cells(batch: Batch, shape: Shape, axis: int) -> Array | None:
    """Weights that leave the cells of dropped rows unchecked, if there are such rows."""
    if batch.kept is None:
        return None
    weights = np.zeros(batch.shape, np.float32)
    weights.flat[batch.kept] = 1
    return np.broadcast_to(np.expand_dims(weights, axis), shape)


def _every_cell(cells: Batch, column: str, dropped: int) -> Array:
    """A column of checked cells, with a filler in place of those that were dropped."""
    if cells.kept is None:
        return cells[column]
    whole = np.full(math.prod(cells.shape), dropped, cells[column].dtype)
    whole[cells.kept] = cells[column]
    return whole
