"""The section on how the scores are spread, and what they say without labels."""

import math
from collections.abc import Iterator

from .. import text
from ..breakdown import Breakdown, joined
from ..charts import Chart, Rule
from ..score_plots import scores_chart
from ..views import all_scores, ranked_rows
from .blocks import Block, Figure
from .opening import score_tiles

_ALL = "How the scores are spread, whatever their labels."
_BY_CLASS = "The less the two overlap, the better the scores separate them."


def score_blocks(model: Breakdown) -> Iterator[Block]:
    scores = model.scores
    if scores and scores.total.count:
        covers = f"This covers {scores.covers}: {scores.total.count:,} in all."
        sentences = covers, *text.findings(scores), text.estimate_note(scores)
        yield joined(model.name, " ".join(sentences))
    for tile in score_tiles(model):
        yield tile._replace(title=joined(model.name, tile.title))
    if (scores or not model.has_labels) and all_scores(model):
        baseline = scores.baseline.scores if scores and scores.baseline else None
        chart = scores_chart([model], baseline, by_class=False)
        yield _figure(model.singles[0], "All scores", _ALL, chart)
    for single in filter(ranked_rows, model.singles):
        chart = scores_chart([single], None, by_class=True)
        yield _figure(single, "Scores by class", _BY_CLASS, chart)


def _figure(single: Breakdown, title: str, caption: str, chart: Chart) -> Figure:
    if (cut := single.threshold) is not None and not math.isnan(cut):
        chart = chart._replace(rules=[Rule("x", cut, f"threshold {cut:g}", "threshold")])
    return Figure(joined(single.name, title), caption, chart)
