"""The options that make a model, and others that several commands share, each declared once."""

import enum
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Option

from .option_sets import in_panel, with_options

BaselineFile = Annotated[
    Path | None,
    Option(metavar="STATE", help="Add the verdict, drift and estimates against this saved state."),
]
AsJson = Annotated[bool, Option("--json", help="Print JSON, with null for an undefined value.")]
Report = Annotated[
    Path | None, Option(metavar="PAGE.html", help="Write a self-contained report page.")
]


class Missing(enum.StrEnum):
    error = "error"
    omit = "omit"


_shared = in_panel("What is read and counted")
_live = in_panel("The window, and the wait for labels")


@dataclass(frozen=True, kw_only=True)
class CountingOptions:
    """The options of `eval` and `monitor` that say what is counted. A new field reaches both."""

    label: Annotated[
        str | None, _shared("COL", "The column of true labels. Without it, scores are read alone.")
    ] = None
    score: Annotated[
        list[str] | None,
        _shared("COL", "The column of scores, or a field such as out.p. Two make a comparison."),
    ] = None
    classes: Annotated[
        str | None,
        _shared("A,B,C", "Several classes, with a column for each or a list in one --score."),
    ] = None
    pos_label: Annotated[
        str | None,
        _shared("V", "The positive label, unless labels are 0/1, -1/1, true/false or yes/no."),
    ] = None
    neg_label: Annotated[
        str | None, _shared("V", "The negative label; by default the first other one that recurs.")
    ] = None
    threshold: Annotated[
        list[float] | None, _shared("T", "Predict positive at or above this score; by default 0.5.")
    ] = None
    threshold_b: Annotated[
        list[float] | None, _shared("T", "The same for the second --score, if it has its own.")
    ] = None
    logits: Annotated[bool, _shared(None, "Scores are logits, not probabilities.", "--logits")] = (
        False
    )
    missing: Annotated[
        Missing, _shared(None, "What to do with a row that lacks a label or a score.")
    ] = Missing.error
    weight: Annotated[str | None, _shared("COL", "The column of sample weights.")] = None
    by: Annotated[
        list[str] | None,
        _shared(
            "COL", "Give results for each value of this column too. Repeat it for combinations."
        ),
    ] = None
    max_groups: Annotated[
        int | None,
        _shared("N", "Refuse more groups than this; by default as in the library.", min=1),
    ] = None
    time: Annotated[
        str | None,
        _shared(
            "COL", "The column of times: dates, or epoch seconds. Without a zone they are UTC."
        ),
    ] = None
    time_format: Annotated[
        str | None,
        _shared(
            "FORMAT",
            "day-first, month-first, year-first, s, ms, us, ns, excel, "
            "or a pattern such as %d.%m.%Y.",
        ),
    ] = None
    time_zone: Annotated[
        str | None,
        _shared("ZONE", "The zone whose days and months periods follow, such as Europe/Berlin."),
    ] = None
    where: Annotated[
        list[str] | None,
        _shared("TEST", "Count only rows that pass, as in 'region in (DE, FR) and age >= 18'."),
    ] = None
    decimal: Annotated[
        str | None, _shared("MARK", "The decimal mark, where the numbers leave it in doubt.")
    ] = None
    id: Annotated[
        str | None, _shared("COL", "Join predictions and labels that come apart by this column.")
    ] = None


@dataclass(frozen=True, kw_only=True)
class LiveOptions:
    """The options of `monitor` that shape its window and its join."""

    window: Annotated[
        str | None, _live("1h", "The span that metrics cover; by default 1h, or twice --max-wait.")
    ] = None
    step: Annotated[
        str | None, _live("5m", "How far the window moves at a time; by default a twelfth of it.")
    ] = None
    keep: Annotated[
        str | None, _live("7d", "How long steps stay apart; by default the window plus --max-wait.")
    ] = None
    max_wait: Annotated[str | None, _live("7d", "How long a prediction waits for a label.")] = None
    default_label: Annotated[
        str | None, _live("V", "The label of a prediction that gets none in time.")
    ] = None
    max_held: Annotated[
        int | None, _live("N", "The most rows that may wait; by default as in the library.", min=1)
    ] = None


def _settings(**options: object) -> object:
    from .settings import Settings

    return Settings(**options)


# Gives a command every counting option. It gets them as its parameter `settings`.
counting_command = with_options(CountingOptions, "settings", _settings)
