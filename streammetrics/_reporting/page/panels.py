"""The sections of the page under the verdict, in the order in which someone on call needs them."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from ..._compose.unlabelled import score_distribution
from .. import plots, text
from ..breakdown import Breakdown, joined
from ..charts import Rule, cut_short
from ..score_plots import scores_chart
from ..snapshot import Snapshot
from ..tables import all_tables, class_table
from ..views import Matrix, curves_of, has_matrix, matrix_of
from . import history
from .blocks import Figure, Listing, MatrixFigure, Panel, percent
from .choices import Focus
from .feed import feed_panel
from .opening import score_tiles
from .slices import fairness_panel, slices_panel
from .thresholds import thresholds_panel

_MAX_MATRIX, _MAX_CLASSES, _MAX_CONFUSIONS = 20, 2000, 20
_MAX_ROWS = 200  # of a table
_MAX_COMPARED = 25  # Drift and estimates take over a millisecond for each slice.
_CURVES = (
    ("ROC curve", "Nearer the top left is better.", plots.roc_chart, "roc_auc"),
    (
        "Precision and recall",
        "Finding more costs precision. The dot is where the two are equal.",
        plots.precision_recall_chart,
        "average_precision",
    ),
    (
        "Calibration",
        "On the diagonal, a score of 0.8 comes true 80% of the time.",
        plots.calibration_chart,
        "calibration_error",
    ),
)


def panels(
    results: Snapshot, shown: Snapshot, focus: Focus, counters: Mapping[str, int]
) -> list[Panel]:
    """The feed is that of all the `results`, and the rest is of the rows that are `shown`."""
    tables = [_all_metrics(single) for single in shown.singles if single.total.count]
    for model in shown.models:
        has_all_classes = bool(model.classes and len(model.classes) <= _MAX_MATRIX)  # shown above
        tables += all_tables(model, _MAX_ROWS, _MAX_COMPARED)[has_all_classes:]
    found = [
        *(panel for model in shown.models for panel in _model_panels(model, focus)),
        _curves(shown),
        *(feed_panel(model, counters) for model in results.models),
        Panel("tables", "Tables", tables=[Listing(table, is_folded=True) for table in tables]),
    ]
    by_id: dict[str, Panel] = {}
    for panel in found:  # Several models share each section, and titles have their names.
        by_id[panel.id] = by_id[panel.id].followed_by(panel) if panel.id in by_id else panel
    return [panel for panel in by_id.values() if panel]


def _model_panels(model: Breakdown, focus: Focus) -> Iterator[Panel]:
    figures = list(history.figures(model, focus))
    yield Panel("history", "History", figures=figures).named(model.name)
    yield _scores(model)
    yield slices_panel(model, focus)
    yield fairness_panel(model)
    yield thresholds_panel(model, focus)
    yield _classes(model)


def _all_metrics(single: Breakdown) -> text.Table:
    rows = [list(figure) for figure in text.figures(single, bootstrap=False).values()]
    header = ["Metric", "Value", "Interval", "Largest error from binning"]
    return text.Table(joined(single.name, "Metrics"), header, rows)


def _scores(model: Breakdown) -> Panel:
    scores, figures = model.scores, []
    if scores or not model.has_labels:
        rows = score_distribution((scores or model).total)
        if rows.count > rows.scores.predicted_rows == 0:
            baseline = scores.baseline.scores if scores and scores.baseline else None
            chart = scores_chart([model], baseline, by_class=False)
            caption = "How the scores are spread, whatever their labels."
            figures.append((model.singles[0], Figure("All scores", caption, chart)))
    for single in model.singles:
        if single.pos_label is not None and not math.isnan(single.total.compute()["roc_auc"]):
            chart = scores_chart([single], None, by_class=True)
            caption = "The less the two overlap, the better the scores separate them."
            figures.append((single, Figure("Scores by class", caption, chart)))
    sentences = []
    if scores and scores.total.count:
        covers = f"This covers {scores.covers}: {scores.total.count:,} in all."
        sentences = [" ".join([covers, *text.findings(scores), text.estimate_note(scores)])]
    panel = Panel("scores", "Scores", sentences, score_tiles(model)).named(model.name)
    return panel._replace(figures=[_with_threshold(*pair) for pair in figures])


def _with_threshold(single: Breakdown, figure: Figure) -> Figure:
    cut = single.overall.results().get("threshold", math.nan) if single.has_threshold else math.nan
    rules = [] if math.isnan(cut) else [Rule("x", cut, f"threshold {cut:g}", "threshold")]
    chart = figure.chart._replace(rules=rules)
    return Figure(joined(single.name, figure.title), figure.caption, chart)


def _classes(model: Breakdown) -> Panel:
    if not model.classes or not model.total.count:
        return Panel("classes", "Classes")
    tables = [Listing(class_table(model, model.classes, _MAX_MATRIX))]
    if has_matrix(model, _MAX_CLASSES) and not has_matrix(model, _MAX_MATRIX):
        matrix = matrix_of(model, None, _MAX_CLASSES)
        if body := _mistakes(matrix):
            header = ["Actual class", "Predicted as", "Rows", "Share of the class"]
            heading = joined(model.name, "Most common mistakes")
            tables.append(Listing(text.Table(heading, header, body)))
    return Panel("classes", "Classes", tables=tables)


def _mistakes(matrix: Matrix) -> list[list[str]]:
    names, shares = [cut_short(name, 60) for name in matrix.classes], matrix.shares
    rows, columns = np.nonzero(matrix.counts * ~np.eye(len(names), dtype=bool))
    most = np.argsort(-matrix.counts[rows, columns], kind="stable")[:_MAX_CONFUSIONS]
    return [
        [names[row], names[column], matrix.text(row, column), percent(shares[row, column])]
        for row, column in zip(rows[most], columns[most], strict=True)
    ]


def _curves(results: Snapshot) -> Panel:
    singles = [single for single in results.singles if single.total.count]
    found = [pair for single in singles if _has_curves(single) for pair in curves_of(single)]
    candidates = [(name, m, m.compute_all()) for name, m in found[: plots.MAX_CURVES]]
    figures = []
    for heading, caption, chart, needed in _CURVES:
        curves = [
            (n, m) for n, m, known in candidates if not math.isnan(known.get(needed, math.nan))
        ]
        if curves:
            figures.append(Figure(heading, caption, chart(curves), is_square=True))
    matrices = []
    for single in singles:
        if has_matrix(single, _MAX_MATRIX):
            matrix = matrix_of(single, None, _MAX_MATRIX)
            at = "" if matrix.threshold is None else f"At the threshold {matrix.threshold:g}. "
            caption = f"{at}A cell's shade is its share of the row."
            matrices.append(MatrixFigure(joined(single.name, "Confusion matrix"), caption, matrix))
    return Panel("curves", "Curves" if figures else "Mistakes", figures=figures, matrices=matrices)


def _has_curves(single: Breakdown) -> bool:
    """Whether a model is binary, or kept the scores of few enough classes to draw."""
    if classes := single.classes:
        return "roc_auc" in classes.columns and len(classes) <= plots.MAX_CURVES
    return single.pos_label is not None
