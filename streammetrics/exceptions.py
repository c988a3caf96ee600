"""The errors that streammetrics raises. Each is a ValueError."""

from collections.abc import Callable
from typing import NamedTuple


class Argument(NamedTuple):
    """The part of a message that names an argument of `update`, such as `y_true`."""

    name: str

    def __str__(self) -> str:
        return self.name


class Row(NamedTuple):
    """The part of a message that says where in a batch the fault is, counting from 0."""

    position: tuple[int, ...]

    def __str__(self) -> str:
        if len(self.position) == 1:
            return f" at row {self.position[0]}"
        return f" at index {self.position}"


class Option(NamedTuple):
    """The part of a message that names an option, with or without a value."""

    name: str
    value: object = None

    def __str__(self) -> str:
        if self.value is None:
            return self.name
        text = repr(self.value)
        if isinstance(self.value, str) and '"' not in self.value and text.startswith("'"):
            text = f'"{text[1:-1]}"'
        return f"{self.name}={text if len(text) <= 80 else f'{text[:77]}...'}"


Part = Argument | Row | Option


class InputError(ValueError):
    """A batch or an option was refused, and changed nothing.

    The message is made of text and named parts, so that a program can find the row, and a
    command line can speak of its own columns and flags.

    Args:
        *parts: Text, and the `Argument`, `Row` and `Option` of `streammetrics.exceptions`.

    Examples:
        >>> try:
        ...     sm.BinaryMetrics().update([0, 1], [0.2, float("nan")])
        ... except sm.InputError as error:
        ...     error.argument, error.row, error.option
        ('y_score', 1, 'nan_policy')
    """

    def __init__(self, *parts: str | Part) -> None:
        super().__init__(*parts)

    def __str__(self) -> str:
        return self.describe(str)

    def describe(self, spell: Callable[[Part], str]) -> str:
        """The message, with each named part as `spell` writes it.

        Args:
            spell: A function from an `Argument`, a `Row` or an `Option` to its text.

        Returns:
            The whole message.

        Examples:
            >>> from streammetrics.exceptions import Argument
            >>> error = sm.InputError(Argument("price"), " is negative")
            >>> error.describe(lambda part: f"the column {part}")
            'the column price is negative'
        """
        return "".join(part if isinstance(part, str) else spell(part) for part in self.args)

    @property
    def argument(self) -> str | None:
        """The argument that was at fault, if one was.

        Examples:
            >>> from streammetrics.exceptions import Argument
            >>> sm.InputError(Argument("price"), " is negative").argument
            'price'
        """
        return next((part.name for part in self.args if isinstance(part, Argument)), None)

    @property
    def row(self) -> int | None:
        """The position of the first bad row along the batch's first axis, if one row was bad.

        Examples:
            >>> from streammetrics.exceptions import Row
            >>> sm.InputError("a price is negative", Row((3,))).row
            3
        """
        return next((part.position[0] for part in self.args if isinstance(part, Row)), None)

    @property
    def option(self) -> str | None:
        """The option that offers a way out, if one does.

        Examples:
            >>> from streammetrics.exceptions import Option
            >>> sm.InputError("too many; raise ", Option("limit")).option
            'limit'
        """
        return next((part.name for part in self.args if isinstance(part, Option)), None)


class StagedBatchError(ValueError):
    """An earlier batch from a GPU was bad. It alone was dropped.

    Examples:
        >>> m = sm.BinaryMetrics()
        >>> try:
        ...     results = m.compute()
        ... except sm.StagedBatchError:
        ...     results = m.compute()  # every other batch is there
    """


class DamagedStateError(ValueError):
    """The bytes are not a whole, valid state.

    Examples:
        >>> sm.from_bytes(sm.BinaryMetrics().to_bytes()[:-1])
        Traceback (most recent call last):
        streammetrics.exceptions.DamagedStateError: cannot load this state: ... truncated
    """
