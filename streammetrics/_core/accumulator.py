"""The shell around every kind of state: locking, buffering, device staging and merging."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Generic, Self, cast

from .._inputs import devices
from .._inputs.arrays import ArrayLike
from .._inputs.batch import Batch
from .._inputs.stored import Saved
from .._tables import as_html, as_text, cells
from .buffer import Buffer, Contents
from .state import AnyState, Learned, Options, Stack, changed_options
from .stateful import Stateful, require_same_options, twin_of
from .tabulating import BuiltIn, Tabulator, results_or_gaps
from .tabulating import Columns as Columns
from .tabulating import Metrics as Metrics
from .tabulating import Results as Results
from .tabulating import all_results as all_results
from .untraced import keep_untraced

_HEADLINE = ("count", "accuracy", "f1", "roc_auc", "a_count", "a_roc_auc", "b_roc_auc", "median")


class Accumulator(Stateful, Generic[AnyState]):
    """The base of everything that counts rows, and of your own kinds.

    A kind passes its options and its empty state to this constructor, and defines `check` and
    `compute`. It then merges, saves, nests and runs on every engine. The manual's page on
    extending has a whole example.

    Args:
        options: A frozen dataclass with the arguments of the kind's constructor.
        state: An empty `State`.
        learned: What earlier rows will settle for later ones, if anything.
        buffer: What holds the rows. Some built-in kinds have their own, for speed.

    Examples:
        >>> isinstance(sm.BinaryMetrics(), sm.Accumulator)
        True
    """

    _recorded: list[Batch] | None

    def __init__(
        self,
        options: Options,
        state: AnyState,
        learned: Learned | None = None,
        buffer: Callable[[Contents], Buffer] = Buffer,
    ) -> None:
        super().__init__(options)
        self._nothing, self._new_buffer = Contents(state, learned or Learned()), buffer
        self._hold(self._nothing)

    @abstractmethod
    def check(self, *columns: ArrayLike, **keywords: ArrayLike) -> Batch:
        """Convert and check the arguments of `update`, and change nothing.

        Args:
            *columns: As for `update`.
            **keywords: As for `update`.

        Returns:
            The rows as a `Batch`, whose columns the state's `add` reads.

        Examples:
            >>> sm.BinaryMetrics().check([0, 1, 1], [0.2, 0.9, 0.4], sample_weight=[1, 1, 0]).size
            2
        """

    @abstractmethod
    def compute(self) -> Results:
        """The headline results.

        Returns:
            A flat dict of built-in numbers, with NaN for what is undefined.

        Examples:
            >>> sm.evaluate([0, 1], [0.2, 0.9]).compute()["roc_auc"]
            1.0
        """

    def compute_all(self) -> Results:
        """Every result that needs no argument.

        Returns:
            A flat dict, with at least the keys of `compute()`.

        Examples:
            >>> sm.evaluate([0, 1], [0.2, 0.9]).compute_all()["specificity"]
            1.0
        """
        return self.compute()

    def update(self, *columns: ArrayLike, **keywords: ArrayLike) -> None:
        """Count a batch or one event. A refused batch raises `InputError` and changes nothing.

        Args:
            *columns: The kind's columns, usually the labels and then the scores.
            **keywords: The kind's other arguments, such as `sample_weight`.

        Examples:
            >>> m = sm.BinaryMetrics()
            >>> m.update([0, 1], [0.2, 0.9])
            >>> m.count
            2
        """
        keep_untraced(type(self))  # PyTorch may have been imported since the constructor ran.
        is_remote = devices.any_remote((*columns, *keywords.values()))
        # A recording must see each batch as it comes.
        if (is_remote or self._buffer.contents.staged.calls) and self._recorded is None:
            self._stage(devices.Call(columns, keywords), is_remote)
        else:
            self.add(self.check(*columns, **keywords))

    def __call__(self, *columns: ArrayLike, **keywords: ArrayLike) -> Self:
        """Count a batch as `update` does, and return the results of that batch alone.

        Args:
            *columns: As for `update`.
            **keywords: As for `update`.

        Returns:
            A new accumulator with only these rows. Rows on a GPU stay there until it is read.

        Examples:
            >>> m = sm.evaluate([0, 1], [0.2, 0.9])
            >>> m([0, 1], [0.8, 0.3]).roc_auc(), m.roc_auc()
            (0.0, 0.75)
        """
        keep_untraced(type(self))
        step = self.empty()
        step.update(*columns, **keywords)
        self.update(*columns, **keywords)
        return step

    def add(self, batch: Batch) -> None:
        """Count rows that `check` returned, which is the second half of `update`.

        Args:
            batch: Checked rows, from an accumulator with the same options.

        Examples:
            >>> m = sm.BinaryMetrics()
            >>> m.add(m.check([0, 1, 1], [0.2, 0.9, 0.4]).take(slice(0, 2)))
            >>> m.count
            2
        """
        if self._buffer.contents.staged.calls:
            self._drain()
        if batch.size:
            self._buffer.commit(lambda contents: self._added(contents, batch))
        if self._recorded is not None:
            self._recorded.append(deepcopy(batch))

    @contextmanager
    def recording(self) -> Iterator[list[Batch]]:
        """List the batches that updates count within a `with` block, in a single thread.

        Returns:
            A list with the result of `check` for each update. A `reset` ends the recording.

        Examples:
            >>> m = sm.BinaryMetrics()
            >>> with m.recording() as batches:
            ...     m.update([0, 1, 1], [0.2, 0.9, 0.4])
            >>> batches[0].shape
            (3,)
        """
        self._buffer, self._recorded = Buffer(self._flush()), []  # It takes no short cuts.
        try:
            yield self._recorded
        finally:
            self._hold(self._buffer.commit(Contents.flush))

    @property
    def state(self) -> AnyState:
        """Every row so far, as a `State` that later updates do not change.

        Examples:
            >>> sm.evaluate([0, 1], [0.2, 0.9]).state.size
            2
        """
        return cast(AnyState, self._flush().state)

    @property
    def learned(self) -> Learned:
        """What the rows so far settle for later ones, such as the negative label.

        Examples:
            >>> sm.evaluate([-1, 1], [0.2, 0.9]).learned.label
            -1
        """
        return self._buffer.contents.learned

    @property
    def count(self) -> int:
        """The number of rows counted since the last reset, whatever their weights or times.

        Examples:
            >>> sm.evaluate([0, 1], [0.2, 0.9], sample_weight=[5, 5]).count
            2
        """
        return self.state.size

    @property
    def omitted(self) -> int:
        """The number of rows left out under `nan_policy="omit"`.

        Examples:
            >>> sm.evaluate([0, None], [0.2, 0.9], nan_policy="omit").omitted
            1
        """
        return self.state.omitted

    def with_state(self, state: AnyState, learned: Learned | None = None) -> Self:  # type: ignore[misc]
        """An accumulator of this class and these options around another state.

        Args:
            state: A state that came from an accumulator with the same options.
            learned: What is known about its rows; by default what this accumulator knows.

        Returns:
            A new accumulator.

        Examples:
            >>> m = sm.evaluate([0, 1], [0.2, 0.9])
            >>> earlier = m.state
            >>> m.update(1, 0.1)
            >>> m.with_state(earlier).count
            2
        """
        return self._holding(Contents(state, (learned or self.learned).within(state)))

    def empty(self) -> Self:
        return self._holding(self._nothing)

    def copy(self) -> Self:
        return self._holding(self._flush())

    def reset(self) -> None:
        self._hold(self._nothing)

    def merge(self, other: Self) -> Self:
        """Add the rows of another accumulator with the same options.

        Args:
            other: It does not change.

        Returns:
            This accumulator. `a += b` does the same, and `a + b` and `sum` merge into a copy.

        Examples:
            >>> sm.evaluate([0], [0.2]).merge(sm.evaluate([1], [0.9])).roc_auc()
            1.0
        """
        require_same_options(self, other, "merge")
        self.require_mergeable()
        return self._take_in(other)

    def carry_over(self, old: Self) -> Self:
        """Add the rows of an accumulator that had other thresholds, lengths or limits.

        Where a new threshold cuts an old bin, counts there have bounds. Each old pane goes whole
        into the new pane that holds its start.

        Args:
            old: It does not change. Options that give rows their meaning must be the same.

        Returns:
            This accumulator.

        Examples:
            >>> old = sm.evaluate([0, 1, 1], [0.2, 0.6, 0.9])
            >>> sm.BinaryMetrics(thresholds=[0.8]).carry_over(old).recall()
            0.5
        """
        require_same_options(self, old, "carry over", adjusts=True)
        if self.count:
            self.require_mergeable()
        return self._take_in(old)

    def require_mergeable(self) -> None:
        """Raise ValueError if the state depends on the order of the rows, and so cannot merge.

        Examples:
            >>> sm.Window(sm.BinaryMetrics(), size=100).require_mergeable()
            Traceback (most recent call last):
            ValueError: windows by rows depend on the order of the rows and cannot merge; ...
        """

    def tabulate(
        self, stack: Stack[AnyState], metrics: Metrics = None, **arguments: object
    ) -> Columns:
        """The results of many states with these options, as the tables of wrappers need them.

        A kind overrides this if it can answer for all of them in one pass.

        Args:
            stack: The states.
            metrics: Names of results; by default those of `compute`, or "all" for `compute_all`.
            **arguments: Such as `threshold`. Each metric takes those that are its own, and one
                that none takes is refused.

        Returns:
            A column for each result, with an entry for each state.

        Examples:
            >>> m = sm.evaluate([0, 1], [0.2, 0.9])
            >>> len(m.tabulate(m.empty().state.stack([m.state] * 3), ["f1"])["f1"])
            3
        """
        parts = (self._holding(Contents(state, self._nothing.learned)) for state in stack)
        return tabulator_of(self).table(stack, parts, metrics, arguments)

    def dump(self) -> Saved:
        state, learned, *_ = self._flush()
        return {**learned.within(state).dump(), "state": state.dump()}

    def restored(self, saved: Saved) -> Self:
        state = self._nothing.state.load(saved["state"])
        return self._holding(Contents(state, self._nothing.learned.load(saved, state)))

    def __iadd__(self, other: Self) -> Self:
        return self.merge(other) if isinstance(other, Accumulator) else NotImplemented

    def __add__(self, other: Self) -> Self:
        return self.copy().merge(other) if isinstance(other, Accumulator) else NotImplemented

    def __radd__(self, other: int) -> Self:
        """Let `sum(parts)` start from its default of 0."""
        return self.copy() if isinstance(other, int) and other == 0 else NotImplemented

    def __repr__(self) -> str:
        options = changed_options(leaf_of(self).options).values()
        return f"{type(self).__name__}({', '.join([self._headline(), *options])})"

    def _repr_html_(self) -> str:
        rows = (cells("th", [name]) + cells("td", [v]) for name, v in results_or_gaps(self).items())
        return as_html(self._caption(), [], rows)

    def _built_in(self) -> BuiltIn | None:
        return None

    def _caption(self) -> str:
        return type(self).__name__

    def _headline(self) -> str:
        results = results_or_gaps(self)
        names = [name for name in results if name in _HEADLINE]
        shown = names if len(names) > 1 else list(results)[:4]
        return ", ".join(f"{name}={as_text(results[name], 4)}" for name in shown)

    def _reduced_on_device(self, call: devices.Call) -> devices.Call:
        """The arguments of `update` made smaller, where possible, before they are staged."""
        return call

    def _stage(self, call: devices.Call, is_remote: bool) -> None:
        call = self._reduced_on_device(call) if is_remote else call
        # A batch from the host joins the queue too, to keep the order.
        contents = self._buffer.commit(lambda old: old._replace(staged=old.staged.put(call)))
        if contents.staged.is_full or not is_remote:
            self._drain()

    def _drain(self) -> None:
        """Count the staged batches, one to a commit, and then report those that were dropped."""
        commit = self._buffer.commit
        with self._buffer.lock:
            contents = commit(lambda old: old._replace(staged=old.staged.on_host()))
            while contents.staged.calls:
                contents = commit(self._with_first_staged)
            commit(lambda old: old._replace(staged=old.staged._replace(faults=())))
        contents.staged.raise_faults()

    def _with_first_staged(self, contents: Contents) -> Contents:
        if not (queue := contents.staged).calls:  # A signal handler has drained it.
            return contents
        try:
            batch = self.check(*queue.calls[0].columns, **queue.calls[0].keywords)
            contents = self._added(contents, batch) if batch.size else contents
        except Exception as error:
            return contents._replace(staged=queue.without_first(error))
        return contents._replace(staged=queue.without_first())

    def _added(self, contents: Contents, batch: Batch) -> Contents:
        return contents.add(batch)

    def _merged(self, ours: Contents, theirs: Contents) -> Contents:
        learned = ours.learned.merge(theirs.learned)
        return Contents(ours.flush().state.merge([theirs.state]), learned, ours.staged)

    def _take_in(self, other: Self) -> Self:
        theirs = other._flush()  # first, so that two locks are never held at once
        self._flush()
        self._buffer.commit(lambda ours: self._merged(ours, theirs))
        return self

    def _flush(self) -> Contents:
        for catch_up in tuple(self._buffer.sources):
            catch_up()
        if self._buffer.contents.staged.is_pending:
            self._drain()
        return self._buffer.commit(Contents.flush)

    def _hold(self, contents: Contents) -> None:
        self._buffer, self._recorded = self._new_buffer(contents), None

    def _holding(self, contents: Contents) -> Self:
        twin: Self = twin_of(self)
        twin._hold(contents)
        return twin

    def _become(self, other: Self) -> None:
        self._hold(other._flush())


def leaf_of(model: Stateful) -> Accumulator:
    """The innermost accumulator: the empty template of a nesting, or else the model itself."""
    return cast(Accumulator, model.layers()[-1])


def buffer_of(model: Accumulator) -> Buffer:
    """What holds the rows. A join uses it to change them in the same step as its own."""
    return model._buffer  # noqa: SLF001


def tabulator_of(model: Accumulator) -> Tabulator:
    """What `tabulate` goes by: which results are built in, and what arguments each takes."""
    return Tabulator(model, model._built_in())  # noqa: SLF001
