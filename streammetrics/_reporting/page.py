"""One self-contained HTML page of results. Needs the `report` extra."""

import base64
import io
import math
import os
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from .._analysis.baseline import Baseline
from .._compose.unlabelled import score_distribution
from .._compose.window import Moment
from .._core.storage import write_atomically
from .._kernels.threads import FIRST_USE
from . import plots, score_plots, text
from .breakdown import Breakdown, Source, joined
from .scores import Scores
from .snapshot import Models, Snapshot, snapshot
from .views import curves_of, has_matrix

_MAX_ROWS = 200
_MEANINGS = {
    "roc_auc": "How often a positive is ranked above a negative",
    "average_precision": "Precision, averaged over all thresholds",
    "break_even_point": "Precision where it equals recall",
    "precision": "Of the rows flagged, the share that is right",
    "recall": "Of the true cases, the share that is found",
    "f1": "Precision and recall in one number",
    "accuracy": "The share of all rows predicted rightly",
    "subset_accuracy": "The share of rows with every label right",
}
_SCORE_MEANINGS = {
    "flag_rate": "The share of rows that reach the threshold",
    "drift_ks": "The most that any threshold's flag rate has moved",
}
_NO_CARD = ("drift_psi", "drift_wasserstein", "drift_jensen_shannon")
_CAPTIONS = {
    "ROC curve": "Positives found against false alarms. Nearer the top left is better.",
    "Precision and recall": "Finding more costs precision. The marker is where the two are equal.",
    "Calibration": "On the diagonal, a score of 0.8 comes true 80% of the time.",
    "Confusion matrix": "Darker cells hold more of their row.",
    "Scores": "How the scores are spread, whatever their labels.",
    "Scores by class": "The less the two overlap, the better the scores separate them.",
    "Drift": "The most that any threshold's flag rate has moved. Past the limit, that is drift.",
    "Estimate": "Where labels have come, a bar is what chance allows, and a cross is outside it.",
    "History": "Each period, with its 95% interval where it has one.",
}


class Picture(NamedTuple):
    title: str
    caption: str
    source: str
    is_wide: bool


def report(
    models: Models,
    path: str | os.PathLike[str],
    *,
    baseline: Source | None = None,
    heading: str = "Model evaluation",
    pair_names: Sequence[str] | None = None,
    notes: Mapping[str, str] | None = None,
) -> None:
    """Write a page on every row that the models hold. It needs no network and runs no script.

    Args:
        models: An accumulator of any kind and nesting, a `LabelJoin`, or a dict of named ones.
        path: The file to write. If writing fails, an earlier file stays whole.
        baseline: A reference, as for `drift`, which adds drift and estimates.
        heading: The page's title.
        pair_names: What to call the two models of a `PairedMetrics`.
        notes: Facts to state at the top, such as where the rows came from.

    Examples:
        >>> import pathlib, tempfile
        >>> m = sm.BinaryMetrics()
        >>> m.update([0, 1, 0, 1], [0.2, 0.9, 0.7, 0.4])
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     sm.report(m, page := pathlib.Path(folder, "launch.html"), heading="At launch")
        ...     "<h1>At launch</h1>" in page.read_text("utf-8")
        True
    """
    results = snapshot(models, baseline=baseline, metrics=None, pair_names=pair_names)
    write_page(results, path, notes or {}, heading)


def write_page(
    results: Snapshot,
    path: str | os.PathLike[str],
    notes: Mapping[str, str],
    heading: str = "Model evaluation",
) -> None:
    """`report` for a snapshot that is already taken."""
    write_atomically(path, _render(results, notes, heading).encode(errors="replace"))


def _render(results: Snapshot, notes: Mapping[str, str], heading: str) -> str:
    try:
        with FIRST_USE:
            import jinja2
            import matplotlib.figure  # noqa: F401
    except ImportError as error:
        raise ImportError("reports need an extra: pip install 'streammetrics[report]'") from error
    loader = jinja2.PackageLoader(__package__)
    pages = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    return pages.get_template("report.html").render(
        heading=heading,
        notes=notes,
        verdict=(contest := results.contest) and text.verdict(contest),
        models=[
            (single.name, text.feed_facts(model) | text.facts(single), _cards(single))
            for model in results.models
            for single in model.singles
        ],
        scored=[
            (
                text.scores_heading(model, s),
                text.findings(s),
                _score_cards(s),
                text.estimate_note(s),
            )
            for model in results.models
            if (s := model.scores)
        ],
        has_classes=any(model.classes and model.has_labels for model in results.models),
        pictures=[*_score_pictures(results), *_pictures(results)],
        tables=[table for model in results.models for table in text.tables(model, _MAX_ROWS)],
    )


HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


def live_page(
    model: Source,
    *,
    baseline: Baseline | None,
    query: Mapping[str, str],
    now: Moment | None = None,
    feed: Mapping[str, int] | None = None,
    pair_names: Sequence[str] | None = None,
    heading: str = "Model monitor",
    refresh: float = 5,
) -> str:
    """The page of a running monitor, for the choices in a URL's query."""
    results = snapshot(model, baseline=baseline, metrics=None, pair_names=pair_names)
    return _render(results, {name: f"{n:,}" for name, n in (feed or {}).items()}, heading)


def _cards(single: Breakdown) -> list[tuple[text.Figure, str]]:
    """The metrics that the page can explain, or else all of them, as for a user's own kind."""
    figures = text.figures(single, bootstrap=True)
    known = [(figures[key], meaning) for key, meaning in _MEANINGS.items() if key in figures]
    return known or [(figure, "") for figure in figures.values()]


def _score_cards(scores: Scores) -> list[tuple[text.Figure, str]]:
    figures = text.score_figures(scores)
    return [(f, _SCORE_MEANINGS.get(key, "")) for key, f in figures.items() if key not in _NO_CARD]


def _score_pictures(results: Snapshot) -> Iterator[Picture]:
    for model in results.models:
        scores, named = model.scores, partial(_picture, is_wide=True, name=model.name)
        if scores or not model.has_labels:
            rows = score_distribution((scores or model).total)
            if rows.count > rows.scores.predicted_rows == 0:
                baseline = scores.baseline if scores else None
                yield named("Scores", partial(score_plots.plot_scores, rows, baseline=baseline))
        if scores and scores.baseline and scores.periods and len(scores.periods) > 1:
            columns = scores.periods.columns
            if (
                columns["has_drifted"].values.any()
                or not np.isnan(columns["drift_ks"].values).all()
            ):
                yield named("Drift", partial(score_plots.draw_drift, [model]))
            if f"estimated_{(metric := scores.baseline.headline)}" in columns:
                draw = partial(score_plots.draw_estimate, [model], metric=metric)
                yield named("Estimate", draw)


def _pictures(results: Snapshot) -> Iterator[Picture]:
    found = [
        pair for single in results.singles if _has_curves(single) for pair in curves_of(single)
    ]
    candidates = [(name, m, m.compute_all()) for name, m in found[: plots.MAX_CURVES]]
    for title, plot, needed in (
        ("ROC curve", plots.plot_roc, "roc_auc"),
        ("Precision and recall", plots.plot_precision_recall, "average_precision"),
        ("Calibration", plots.plot_calibration, "calibration_error"),
    ):
        curves = {n: m for n, m, known in candidates if not math.isnan(known.get(needed, math.nan))}
        if curves:
            yield _picture(title, partial(plot, curves))
    matrices = {m.name: m.total for m in results.singles if has_matrix(m, plots.MAX_CLASSES)}
    for grid in [matrices] if results.contest else [{name: m} for name, m in matrices.items()]:
        if grid:
            yield _picture("Confusion matrix", partial(plots.plot_confusion_matrix, grid))
    for single in results.singles:
        if single.pos_label is not None and not math.isnan(single.total.compute()["roc_auc"]):
            draw = partial(score_plots.plot_scores, single.total, by_class=True)
            yield _picture("Scores by class", draw, name=single.name)
    histories: dict[str, list[Breakdown]] = {}
    for model in results.models:
        if model.periods and (metric := _history_metric(model)):
            histories.setdefault(metric, []).append(model)
    for metric, models in histories.items():
        yield _picture("History", partial(plots.draw_history, models, metric=metric), is_wide=True)


def _has_curves(single: Breakdown) -> bool:
    """Whether a model is binary, or kept the scores of few enough classes to draw."""
    if classes := single.classes:
        return "roc_auc" in classes.columns and len(classes) <= plots.MAX_CURVES
    return single.pos_label is not None


def _history_metric(model: Breakdown) -> str | None:
    """The first that is defined of ROC AUC, accuracy, the mean score and the other metrics."""
    columns = model.overall.columns.values()
    defined = [c.metric for c in columns if c.is_metric and not math.isnan(c.values.item())]
    return next(
        (name for name in ("roc_auc", "accuracy", "mean", *defined) if name in defined), None
    )


def _picture(
    title: str, draw: Callable[..., object], is_wide: bool = False, name: str = ""
) -> Picture:
    """A plot as the address of an image, inside which no text can act as markup."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure, image = Figure((8, 3.2) if is_wide else (5, 4.2), layout="constrained"), io.BytesIO()
    with (
        rc_context({"svg.fonttype": "none", "svg.hashsalt": "report", "text.usetex": False}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The browser supplies the fonts.
        draw(figure.subplots())
        figure.savefig(image, format="svg", metadata={"Date": None})
    source = f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"
    return Picture(joined(name, title), _CAPTIONS[title], source, is_wide)
