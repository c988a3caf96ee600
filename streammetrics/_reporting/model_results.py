"""The part of a snapshot's model that exporters may rely on."""

from abc import ABC, abstractmethod

from .._analysis.verdict import Verdict
from .._public import public
from .._tables import Table
from .records import Section


@public
class ModelResults(ABC):
    """One of `Snapshot.models`. Each part is computed when first read.

    Attributes:
        name: The model's name, which is empty for a lone one.
        covers: Which rows the results cover, in words.
        key_columns: What the key columns are called, or nothing if there are no groups.
        overall: The results of all groups together, in one row.
        classes: Those of each class against the rest, or None if there are no classes.
        groups: Those of each group, or None if there are none.
        periods: Those of each kept pane whatever the span, or None if there are none.
        feed: How the rows arrived: a join's counters and a window's `late`, in one row.
        verdict: Whether the model is worse than the baseline, or than its own earlier periods.
        weak_slices: The tables of `weak_slices` for the judged metrics as one, or None.
        fairness: The tables of `fairness` for the key columns as one, or None.

    Examples:
        >>> (model,) = sm.snapshot(sm.evaluate([0, 1, 1], [0.2, 0.9, 0.4])).models
        >>> model.overall.results()["recall"], model.groups, model.verdict.status
        (0.5, None, 'undecided')
    """

    name: str
    covers: str
    key_columns: tuple[str, ...]
    overall: Section
    classes: Section | None
    groups: Section | None
    periods: Section | None
    feed: Section
    verdict: Verdict
    weak_slices: Table | None
    fairness: Table | None

    @property
    @abstractmethod
    def sections(self) -> list[Section]:
        """Every section, with those of the scores alone that a join or a baseline adds.

        Examples:
            >>> m = sm.evaluate([0, 1] * 50, [0.2, 0.9] * 50)
            >>> (model,) = sm.snapshot(m, baseline=m).models
            >>> [section.scope for section in model.sections if "drift_ks" in section.columns]
            ['overall']
        """

    @abstractmethod
    def largest_groups(self, count: int) -> Section | None:
        """Take `groups` for the groups with the most rows, at the cost of those alone.

        Args:
            count: How many groups to take at most.

        Returns:
            Their results in the order of their keys, or None if there is no group.

        Examples:
            >>> m = sm.Grouped(sm.BinaryMetrics())
            >>> m.update([1, 1, 1], [0.9, 0.4, 0.8], groups=["DE", "FR", "FR"])
            >>> sm.snapshot(m).models[0].largest_groups(1).keys
            ['FR']
        """

    @abstractmethod
    def name_of(self, side: str) -> str:
        """Name the model that a column is about.

        Args:
            side: The column's `side`.

        Returns:
            The name of that model of a pair, or `name` for an empty side.

        Examples:
            >>> sm.snapshot(sm.PairedMetrics(), pair_names=["old", "new"]).models[0].name_of("b")
            'new'
        """
