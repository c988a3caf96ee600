"""Turn what a join is given into columns that it can hold, and those back into a batch."""

import datetime as dt
import math

import numpy as np

from .._core.accumulator import Accumulator, leaf_of
from .._core.state import Learned
from .._core.stateful import is_built_in
from .._inputs import times
from .._inputs.arrays import Array, ArrayLike, as_floats
from .._inputs.batch import ABSENT, UNSET, Batch, Grouping
from .._inputs.categories import Categories, Label, as_categories
from .._inputs.classes import Classes
from .._inputs.keys import CodedKeys, read_keys
from .._metrics.negative_label import NegativeLabel
from .._metrics.paired import is_pair
from ..exceptions import Argument, InputError
from .held import CLASS, Columns
from .nested_state import layout_and_limit
from .own_update import is_overridden, row_reader, signature_of
from .unlabelled import has_one_score, score_distribution


class JoinCodec:
    """What a join knows of its target. Each half of a row is checked alone, when it arrives.

    A user's kind is the exception, since its `check` needs whole rows. Labels, predicted labels and
    group keys are held as codes, and all else as floats.
    """

    def __init__(self, template: Accumulator, default_label: Label | None) -> None:
        self._read, self.leaf, self._default = (
            row_reader(template),
            leaf_of(template),
            default_label,
        )
        self.checks_halves = _checks_halves(template)
        self.scores = score_distribution(template) if has_one_score(template) else None
        layout, self.max_groups = layout_and_limit(template.state)
        self.layout = layout if layout and not layout.by_rows else None  # of a window by time
        self.zone = self.layout.steps.zone if self.layout else dt.UTC  # of plain dates
        # With `classes`, a prediction may be a label. With `labels`, a row has many.
        classes, labels = (vars(self.leaf.options).get(n, ()) for n in ("classes", "labels"))
        self._columns = Classes(classes or labels) if classes or labels else None
        self._predicts_labels = bool(classes)
        self.label_shape = (len(self._columns),) if self._columns and labels else ()

    def first_learned(self) -> Learned:
        """What is known before any label comes. A negative default is never a stray."""
        if self._default is None:
            return self.leaf.learned
        default = Categories(np.zeros((1, *self.label_shape), np.int32), [self._default])
        learned = self.leaf.learned.after(self.check_labels(default))
        return learned.settled() if isinstance(learned, NegativeLabel) else learned

    def predictions(self, given: dict[str, ArrayLike], rows: Batch) -> Columns:
        """Check the arguments of `add_predictions`. Any group keys are noted in `rows`."""
        groups = given.pop("groups", UNSET)
        if (groups is UNSET) == bool(self.max_groups):
            fault = "has groups, so pass " if self.max_groups else "has no groups, so leave out "
            raise InputError(f"the target {fault}", Argument("groups"))
        columns = {name: self._by_id(values, name, rows) for name, values in given.items()}
        if columns["y_score"].names is not None:
            columns[CLASS] = columns.pop("y_score")
        if rows.size:
            self.check_predictions(columns)
        if groups is not UNSET:
            codes, rows.grouping = read_keys(groups, rows)
            columns["groups"] = Categories(np.broadcast_to(codes, rows.size), [*rows.grouping.keys])
        return columns

    def check_predictions(self, columns: Columns) -> None:
        given = {name: _plainest(c) for name, c in columns.items() if name != "groups"}
        scores = given.pop(CLASS if CLASS in given else "y_score")
        if self.checks_halves:
            self.leaf.check(ABSENT, scores, **given)
        else:  # A wrong keyword must raise now, or it would stop every release.
            signature_of(self.leaf).bind(ABSENT, scores, **given)

    def labels(self, y_true: ArrayLike, rows: int) -> Categories:
        """Labels as a row of codes for each id. They are not checked yet."""
        codes, names = as_categories(self._in_column_order(y_true), "y_true").named("y_true")
        width = math.prod(self.label_shape)
        if codes.size != rows * width or (rows and width > 1 and codes.shape[-1] != width):
            raise _shape_refusal("y_true", codes.shape, rows)
        return Categories(codes.reshape(rows, width), names)

    def check_labels(self, column: Categories) -> Batch:
        if not self.checks_halves:
            return Batch((0,), 0)
        codes = column.codes.reshape(len(column.codes), *self.label_shape)
        scores = [ABSENT] * (2 if is_pair(self.leaf) else 1)
        return self.leaf.check(_plainest(column._replace(codes=codes)), *scores)

    def batch(self, columns: Columns, moments: Array, key_names: tuple[str, ...] | None) -> Batch:
        """The target's batch for held rows, in which -1 stands for the default label."""
        shape = (len(moments), *self.label_shape)
        codes, names = columns.pop("y_true", None) or (np.full(shape, -1), None)
        names = names or []
        if self._default is not None:
            names += [] if self._default in names else [self._default]
            codes = np.where(codes < 0, names.index(self._default), codes)
        given = self._arguments(columns, moments, key_names)
        labels = _plainest(Categories(codes.reshape(shape), names))
        if isinstance(labels, Categories) and not self.checks_halves:
            labels = np.array(names, object)[labels.codes]
        return self._read(labels, given.pop(CLASS if CLASS in given else "y_score"), **given)

    def scores_batch(
        self, columns: Columns, moments: Array, key_names: tuple[str, ...] | None
    ) -> Batch:
        """As `batch`, for the distribution of the scores."""
        own = {n: c for n, c in columns.items() if n in ("groups", "sample_weight", "y_score")}
        if CLASS in columns:
            own["y_pred"] = columns[CLASS]
        assert self.scores
        return self.scores.check(**self._arguments(own, moments, key_names))

    def _arguments(
        self, columns: Columns, moments: Array, key_names: tuple[str, ...] | None
    ) -> dict[str, ArrayLike]:
        given: dict[str, ArrayLike] = {}
        if groups := columns.pop("groups", None):
            given["groups"] = CodedKeys(groups.codes, Grouping(key_names, groups.names or []))
        if self.layout:  # a wall clock that was set back must not make the window refuse rows
            given["timestamp"] = np.minimum(moments, times.now() + times.DAY).view("datetime64[us]")
        return given | {name: _plainest(column) for name, column in columns.items()}

    def _in_column_order(self, values: ArrayLike) -> ArrayLike:
        return self._columns.in_column_order(values) if self._columns else values

    def _by_id(self, values: ArrayLike, name: str, rows: Batch) -> Categories:
        values = self._in_column_order(values)
        if name == "y_score" and self._predicts_labels:
            column = as_categories(values, name)
            if column.codes.size == rows.size:
                return Categories(*Categories(column.codes.ravel(), column.names).named(name))
        numbers = as_floats(values, name)
        has_axis = name == "y_score" and self.label_shape and rows.size
        if numbers.size == rows.size and not has_axis:
            return Categories(numbers.ravel(), None)
        matrix = numbers if rows.shape else np.atleast_2d(numbers)
        if matrix.ndim != 2 or len(matrix) != rows.size:
            raise _shape_refusal(name, numbers.shape, rows.size)
        return Categories(matrix, None)


def _checks_halves(template: Accumulator) -> bool:
    """Whether the `check` of a target is ours, which can take labels and scores apart."""
    leaf = leaf_of(template)
    kinds = [kind for kind in type(leaf).__mro__ if "check" in vars(kind)]
    if not any(is_built_in(kind) for kind in kinds if kind is not Accumulator):
        return False
    for layer, method in [(leaf, "check"), *((layer, "update") for layer in template.layers())]:
        if is_overridden(layer, method):
            raise InputError(
                f"a join holds and saves rows as they come, so {type(layer).__name__}'s own "
                f"{method} cannot see or convert them; do that before you add them, and use a "
                f"target without that {method}"
            )
    return True


def _plainest(column: Categories) -> Array | Categories:
    """A column as an array of its values, if they are numbers of one type."""
    if column.names is None:
        return column.codes
    values = np.array(column.names) if set(map(type, column.names)) <= {int, float} else None
    return column if values is None or values.tolist() != column.names else values[column.codes]


def _shape_refusal(name: str, shape: tuple[int, ...], rows: int) -> InputError:
    return InputError(Argument(name), f" has shape {shape}; pass a row for each of the {rows} ids")
