"""Give several commands the same options, which a dataclass declares once."""

import functools
import inspect
from collections.abc import Callable
from typing import TypeAlias

from typer import Option

Command: TypeAlias = Callable[..., None]


def in_panel(title: str) -> Callable[..., object]:
    """A maker of options that `--help` lists under this title."""

    def option(metavar: str | None, text: str, *flags: str, min: int | None = None) -> object:
        return Option(*flags, metavar=metavar, help=text, min=min, rich_help_panel=title)

    return option


def with_options(
    options: type, name: str, build: Callable[..., object]
) -> Callable[[Command], Command]:
    """A decorator that puts the fields of `options` in the place of a command's parameter `name`.

    The command then gets what `build` makes of their values.
    """
    shared = inspect.signature(options).parameters

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(*first: object, **arguments: object) -> None:
            built = build(**{field: arguments.pop(field) for field in shared})
            command(*first, **arguments, **{name: built})

        own = [p for p in inspect.signature(command).parameters.values() if p.name != name]
        signature = inspect.Signature([*own, *shared.values()])
        run.__signature__ = signature  # type: ignore[attr-defined]
        run.__annotations__ = {key: p.annotation for key, p in signature.parameters.items()}
        return run

    return decorate
