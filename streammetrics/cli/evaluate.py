"""`streammetrics eval`."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import streammetrics as sm

from .criteria import judging_command
from .options import AsJson, BaselineFile, Report, counting_command
from .saved import baseline_note, check_outputs, load_baseline

if TYPE_CHECKING:
    from .._analysis.criteria import Criteria
    from .settings import Settings


@counting_command
@judging_command
def evaluate(
    settings: "Settings",
    files: Annotated[
        list[str],
        Argument(
            metavar="FILE...",
            help="CSV, JSON Lines, Parquet, Arrow or NumPy files, workbooks, Delta tables, "
            "folders of files, or - for standard input.",
        ),
    ],
    every: Annotated[
        str | None,
        Option(metavar="1d", help="Give results for each period too, such as 6h, 1d or 1mo."),
    ] = None,
    labels: Annotated[
        list[str] | None,
        Option(metavar="FILE", help="Take the labels from this file, by --id or --by-row."),
    ] = None,
    by_row: Annotated[
        bool, Option("--by-row", help="The rows of --labels are in the order of the predictions.")
    ] = False,
    no_header: Annotated[
        bool, Option("--no-header", help="There is no header; name columns by number, from 1.")
    ] = False,
    sheet: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A workbook's sheet; by default the one with the columns."),
    ] = None,
    encoding: Annotated[str, Option(help="The encoding of text files.")] = "utf-8",
    quotes: Annotated[
        bool | None,
        Option(
            "--quotes/--no-quotes",
            help="Whether quotes enclose cells or are only text, where a file leaves it in doubt.",
            show_default=False,
        ),
    ] = None,
    baseline: BaselineFile = None,
    as_json: AsJson = False,
    save: Annotated[
        Path | None,
        Option(metavar="STATE", help="Save the state, to show, merge or compare later."),
    ] = None,
    report: Report = None,
    *,
    criteria: "Criteria",
) -> None:
    """Evaluate files of predictions, in constant memory."""
    from .._files.evaluation import count_files, refuse_unnamed_score
    from .._files.names import likely
    from .._files.tables import FileOptions
    from .output import present
    from .progress import progress_bar

    check_outputs([save, report], [*files, *(labels or []), baseline])
    if bool(settings.time) != bool(every):
        raise ValueError("--time and --every go together")
    if bool(settings.id) + by_row != bool(labels):
        raise ValueError("--labels goes with either --id or --by-row")
    if settings.time_zone and not (every or settings.where):
        raise ValueError("--time-zone needs --time and --every")
    options = FileOptions(encoding, quotes, not no_header, sheet or (), by_row, settings.decimal)
    settings = _for_arrays(settings, files[0], labels[0] if labels else "")
    if not (settings.score or settings.classes):
        refuse_unnamed_score(files, options)
    named = [settings.label or "", *settings.scores, *settings.class_names]
    if no_header and not any(name[:1].isdigit() for name in named):
        raise ValueError("with --no-header, name columns by number, as in --label 1 --score 2")
    if labels and not settings.label:
        raise ValueError("--labels needs --label, to name the column of labels")
    model = settings.by_period(every) if every else settings.accumulator()
    reference = load_baseline(baseline, model, criteria)
    with progress_bar() as progress:
        tally = count_files(model, files, labels or [], settings.schema, options, progress)
    if save:
        check_outputs([save], [])  # A monitor may have taken the file meanwhile.
        model.save(save)
    notes = {"Rows read": f"{tally.rows:,}"}
    if settings.where:
        notes["Rows left out by --where"] = f"{tally.rows - tally.kept:,}"
    if not settings.label and (guesses := likely("", "label", tally.columns)):
        notes["Labels"] = f"none were named; pass --label {guesses[0]} if that column holds them"
    if weightless := tally.kept - model.count - model.omitted:
        notes["Rows of weight 0"] = f"{weightless:,}"
    if tally.unmatched_labels is not None:
        notes["Labels without a prediction"] = f"{tally.unmatched_labels:,}"
    names = settings.pair_names
    present(
        sm.snapshot(model, baseline=reference, metrics=None, pair_names=names, **criteria),
        source=", ".join(Path(name).name for name in files[:3]),
        notes=notes | baseline_note(baseline, reference),
        as_json=as_json,
        report=report,
    )


def _for_arrays(settings: "Settings", file: str, label_file: str) -> "Settings":
    """The array of a .npy file need not be named, and an array of several columns is of classes."""
    from .._files.numpy_files import WHOLE_ARRAY, class_count

    if label_file.endswith(".npy") and not settings.label:
        settings = dataclasses.replace(settings, label=WHOLE_ARRAY)
    if file.endswith(".npy") and not settings.score:
        settings = dataclasses.replace(settings, score=[WHOLE_ARRAY])
    is_open = len(settings.scores) == 1 and not settings.classes
    if is_open and (count := class_count(file, settings.scores[0])) > 1:
        settings = dataclasses.replace(settings, classes=",".join(map(str, range(count))))
    return settings
