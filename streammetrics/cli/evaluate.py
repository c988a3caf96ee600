"""`streammetrics eval`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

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
            help="CSV, TSV, Parquet or JSON Lines files, folders of them, or - for standard input.",
        ),
    ],
    every: Annotated[
        str | None, Option(metavar="1d", help="Give results for each period of this length too.")
    ] = None,
    labels: Annotated[
        list[str] | None,
        Option(metavar="FILE", help="Take the labels from this file, joined by --id."),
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
    from .._files.evaluation import count_files
    from .._files.tables import TextOptions
    from .output import present
    from .progress import progress_bar

    check_outputs([save, report], [*files, *(labels or []), baseline])
    if bool(settings.time) != bool(every):
        raise ValueError("--time and --every go together")
    if bool(labels) != bool(settings.id):
        raise ValueError("--labels and --id go together")
    model = settings.by_period(every) if every else settings.accumulator()
    reference = load_baseline(baseline, model, criteria)
    with progress_bar() as progress:
        text = TextOptions(encoding, quotes)
        tally = count_files(model, files, labels or [], settings.schema, text, progress)
    if save:
        check_outputs([save], [])  # A monitor may have taken the file meanwhile.
        model.save(save)
    notes = {"Rows read": f"{tally.rows:,}"}
    if weightless := tally.rows - model.count - model.omitted:
        notes["Rows of weight 0"] = f"{weightless:,}"
    if tally.unmatched_labels is not None:
        notes["Labels without a prediction"] = f"{tally.unmatched_labels:,}"
    present(
        model,
        source=", ".join(Path(name).name for name in files[:3]),
        notes=notes | baseline_note(baseline, reference),
        as_json=as_json,
        report=report,
        pair_names=settings.pair_names,
        baseline=reference,
        **criteria,
    )
