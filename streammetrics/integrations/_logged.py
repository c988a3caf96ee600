"""Choose and name the results that a training loop logs."""

import math
import re
import warnings
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .._core.accumulator import Accumulator, Metrics, all_results, leaf_of
from .._inputs.arrays import ArrayLike, brief
from .._inputs.keys import Key
from .._measures.catalog import MAX_ERROR, METRICS
from .._reporting.nesting import Nesting
from .._reporting.records import Section
from .._reporting.snapshot import snapshot
from ..exceptions import InputError

Custom = Mapping[str, Callable[[Any], float]]


@dataclass(frozen=True)
class Choice:
    """Which results to log. The fields are the arguments of Lightning's `MetricsCallback`."""

    metrics: Metrics = None
    custom: Custom | None = None
    max_groups: int = 0
    per_class: bool = False

    def require(self, model: Accumulator, keys: Sequence[str] = ()) -> None:
        """Refuse an unknown name, or one of the `keys` to be read, now and not after an epoch."""
        columns = snapshot(model.empty()).models[0].overall.columns
        known = [*columns, *(self.custom or ())]
        of_both = {column.metric for column in columns.values()}  # for a pair, without "a_" or "b_"
        for name in (*(name for name in self._names if name not in of_both), *keys):
            if name in known:
                continue
            if name in METRICS and METRICS[name].needs_arguments:
                example = f"custom={{{name!r}: lambda m: m.{name}(...)}}"
                raise InputError(f"{name} needs arguments; pass a function, as in {example}")
            raise _unknown(model, name, known)

    def read(self, model: Accumulator) -> tuple[dict[str, float], dict[str, float]]:
        """The results for loggers, and those with every other overall one, for monitoring."""
        (found,) = snapshot(model, span="current").models
        columns, names = found.overall.columns, set(self._names)
        if names:
            keys = [key for key, column in columns.items() if names & {key, column.metric}]
        else:
            offered = columns if self.metrics == "all" else found.leaf.compute()
            keys = [key for key, c in columns.items() if c.is_metric or c.metric == "count"]
            keys = [key for key in keys if key in offered]
        everything = {key: float(value) for key, value in found.overall.results().items()}
        chosen = {key: everything[key] for key in keys}
        if names or everything.get("out_of_range"):
            _explain_gaps(found.total, [key for key in keys if math.isnan(chosen[key])])
        for name, read in (self.custom or {}).items():
            chosen[name] = _one_number(read(model), name)
        if self.max_groups:
            chosen.update(_by_row(found.largest_groups(self.max_groups), keys))
        if self.per_class:
            chosen.update(_by_row(found.classes, keys))
        return chosen, everything | chosen

    @property
    def _names(self) -> Sequence[str]:
        if isinstance(self.metrics, str):
            return [] if self.metrics == "all" else [self.metrics]
        return self.metrics or []


def _explain_gaps(rows: Accumulator, gaps: list[str]) -> None:
    """Warn if a NaN comes from the options, such as a forgotten `from_logits`, and so will stay."""
    for name in gaps:
        try:
            if name in METRICS:
                getattr(rows, name)()
        except InputError as error:
            return warnings.warn(f"{name} is logged as NaN: {error}", stacklevel=1)


def _one_number(value: ArrayLike, name: str) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        raise InputError(
            f"{name} must give one number, not {brief(value)}; log an average, or one class"
        ) from None


def _by_row(section: Section | None, keys: list[str]) -> Iterator[tuple[str, float]]:
    # Not "f1/DE": MLflow's file store cannot have both a file and a folder called "f1".
    if section is not None:
        for row, results in zip(section.keys, section.rows(), strict=True):
            for key in filter(results.__contains__, keys):
                yield f"{key}_by_{section.scope}/{_in_name(row)}", float(results[key])


def _in_name(key: Key) -> str:
    """A key as part of a name, which loggers also use as a path."""
    if isinstance(key, tuple):
        return "/".join(map(_in_name, key))
    text = str(key)
    if re.fullmatch(r"\w[\w.-]{0,63}|-\d+", text, re.ASCII):
        return text
    # The checksum keeps apart the keys that differ only in what is dropped, here or by a logger.
    return re.sub(r"\W", "_", text[:40]) + f"_{zlib.crc32(ascii(text).encode()):08x}"


class OneMetric:
    """A metric of an accumulator's current rows, for libraries that have an object for each."""

    def __init__(self, model: Accumulator, name: str, arguments: Mapping[str, object]) -> None:
        if not isinstance(model, Accumulator):
            raise InputError(f"expected an accumulator such as BinaryMetrics(), not {brief(model)}")
        self._name, self._arguments = name, arguments
        self.direction = METRICS[name].direction if name in METRICS else 0
        leaf = leaf_of(model).empty()
        self._is_method = name not in dir(Accumulator) and callable(getattr(leaf, name, None))
        if not self._is_method and (arguments or name not in all_results(leaf)):
            raise _unknown(leaf, name, list(all_results(leaf)))
        self(leaf)  # Refuse bad arguments now.

    def __call__(self, model: Accumulator) -> float:
        if len(model.layers()) > 1:
            model = Nesting(model, "current", None).total
        if self._is_method:
            return _one_number(getattr(model, self._name)(**self._arguments), self._name)
        return float(all_results(model).get(self._name, "nan"))


def _unknown(model: Accumulator, name: str, known: list[str]) -> InputError:
    names = ", ".join(dict.fromkeys(name for name in known if not name.endswith(MAX_ERROR)))
    kind = type(leaf_of(model)).__name__
    return InputError(f"this {kind} has no metric {brief(name)}; choose from {names}")
