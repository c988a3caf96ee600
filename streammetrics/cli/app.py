"""The list of commands. Each imports what it needs when it runs, so that `--help` is quick."""

from typing import Annotated, Any

import typer
from typer import Option
from typer.core import TyperCommand

import streammetrics as sm

from .check import check
from .compare import compare
from .evaluate import evaluate
from .merge import merge
from .monitor import monitor
from .show import show

app = typer.Typer(
    help="Classification metrics for files and streams of any size.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


class _Command(TyperCommand):
    """Refuses an option of one value that is given twice, where Typer would keep the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        *_, given = self.make_parser(ctx).parse_args(list(args))
        for option in given:
            takes_many = option.multiple or getattr(option, "is_flag", False)
            if given.count(option) > 1 and not takes_many:
                ctx.fail(f"Option '{option.opts[0]}' takes one value, but was given again.")
        return super().parse_args(ctx, args)


def _print_version(is_wanted: bool) -> None:
    if is_wanted:
        print(sm.__version__)
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


app.command("eval", cls=_Command)(evaluate)
app.command(cls=_Command)(show)
app.command(cls=_Command)(check)
app.command(cls=_Command)(merge)
app.command(cls=_Command)(compare)
app.command(cls=_Command)(monitor)
