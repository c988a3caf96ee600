"""The section on how the scores are spread, and what they say without labels."""

import math

from ..._analysis.reading import scores_of
from .. import text
from ..breakdown import Breakdown, joined
from ..charts import Rule
from ..score_plots import scores_chart
from .blocks import Figure, Panel
from .opening import score_tiles


def scores_panel(model: Breakdown) -> Panel:
    scores, figures = model.scores, []
    if scores or not model.has_labels:
        rows = scores_of((scores or model).total)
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
