"""Where a binary model could cut, what each choice gives, and whether to move."""

import decimal
import math
from collections.abc import Callable
from functools import partial
from typing import Any

from ..._metrics.binary import BinaryMetrics
from ..._metrics.score_distribution import ScoreDistribution
from ..breakdown import Breakdown, joined
from ..charts import short
from ..text import Table
from ..views import binary_rows, binary_scores
from .blocks import Listing, Panel, percent

_IN_USE = "In use now"
_REMARK = "These thresholds were chosen on the rows shown, so expect a little less from new rows."
_NO_COSTS = " F1 knows nothing of what each kind of error costs; give costs for better advice."
_MIN_ROWS = 30  # of each class, for advice
_WORTH_MOVING = 0.02  # as a share of the F1 or the cost in use


def thresholds_panel(model: Breakdown) -> Panel:
    """A sentence and a table for each binary model. Scores alone give thresholds by flag rate."""
    found = []
    for single in model.singles:
        rows = binary_rows(single)
        if rows is not None and not math.isnan(rows.compute()["roc_auc"]):
            found.append(_with_labels(single, rows, model))
        elif single is model.singles[0] and (scores := binary_scores(model)) is not None:
            found.append(_without_labels(single.name, scores))
    return Panel("thresholds", "Thresholds", [s for s, _ in found], tables=[t for _, t in found])


def _with_labels(single: Breakdown, rows: BinaryMetrics, model: Breakdown) -> tuple[str, Listing]:
    results, costs = single.overall.results(), model.rules.costs("cost")
    best = rows.best_threshold("cost", **costs) if costs else rows.best_threshold("f1")
    goals = {"Lowest cost": best} if costs else {}
    goals["Best F1"] = rows.best_threshold("f1")
    if single is model.singles[0] and 0 < (recall := model.baseline_value("recall")) <= 1:
        goals[f"The baseline's recall of {percent(recall)}"] = rows.threshold_at(recall=recall)
    goals["Find 90% of the positives"] = rows.threshold_at(recall=0.9)
    goals["Be right in 90% of the flags"] = rows.threshold_at(precision=0.9)
    goals["Flag at most 1% of the negatives"] = rows.threshold_at(fpr=0.01)
    cuts = {goal: _rounded(cut, rows.flag_rate) for goal, cut in goals.items()}
    if not math.isnan(in_use := results["threshold"]):
        cuts = {_IN_USE: in_use} | cuts
    header = [
        "Goal",
        "Threshold",
        "Rows flagged",
        "Precision",
        "Recall",
        "False positive rate",
        "F1",
    ]
    header += ["Cost a row"] * bool(costs)
    body = []
    for goal, cut in cuts.items():
        cells = ["out of reach", *[""] * (len(header) - 2)]
        if not math.isnan(cut):
            rates = rows.flag_rate, rows.precision, rows.recall, rows.fpr
            cells = [_text(cut), *(percent(rate(cut)) for rate in rates), short(rows.f1(cut))]
            cells += [short(rows.cost(threshold=cut, **costs))] if costs else []
        body.append([goal, *cells])
    sentence = _advice(rows, in_use, _rounded(best, rows.flag_rate), costs)
    sentence += "" if costs else _NO_COSTS
    if min(results["positives"], rows.count - results["positives"]) < _MIN_ROWS:
        sentence = f"There are too few rows for advice, which needs {_MIN_ROWS} of each class."
    table = Table(joined(single.name, "What each threshold gives"), header, body, remark=_REMARK)
    return joined(single.name, sentence), Listing(table)


def _advice(rows: BinaryMetrics, in_use: float, best: float, costs: dict[str, Any]) -> str:
    merit = partial(rows.cost, **costs) if costs else rows.f1
    name, then = "the cost a row" if costs else "F1", merit(threshold=best)
    if math.isnan(in_use):
        return f"No threshold is set. At {_text(best)}, {name} is at its best: {short(then)}."
    now = merit(threshold=in_use)
    if (now - then if costs else then - now) <= _WORTH_MOVING * abs(now):
        gain = f"improves {name} by over {_WORTH_MOVING:.0%}"
        return f"Keep the threshold at {_text(in_use)}: no other one {gain}."
    verb = "Raising" if best > in_use else "Lowering"
    move = f"{verb} the threshold from {_text(in_use)} to {_text(best)}"
    before, after = (percent(rows.flag_rate(cut)) for cut in (in_use, best))
    return (
        f"{move if math.isfinite(best) else 'Flagging nothing'} would take {name} from "
        f"{short(now)} to {short(then)}, and flag {after} of the rows in place of {before}."
    )


def _without_labels(name: str, scores: ScoreDistribution) -> tuple[str, Listing]:
    body = []
    for share in 0.001, 0.01, 0.05, 0.1, 0.25:
        cut = _rounded(scores.quantile(1 - share), scores.flag_rate)
        body.append([f"Flag the top {100 * share:g}%", _text(cut), percent(scores.flag_rate(cut))])
    table = Table(
        joined(name, "What each threshold flags"), ["Goal", "Threshold", "Rows flagged"], body
    )
    sentence = (
        "Without labels of both classes, a threshold can be chosen only by how many rows it flags."
    )
    return joined(name, sentence), Listing(table)


def _rounded(cut: float, flag_rate: Callable[[float], float]) -> float:
    """The threshold in few digits that flags much the same rows. Its row shows what it gives."""
    if not math.isfinite(cut):
        return cut
    exact = flag_rate(cut)
    for digits in range(2, 17):
        rounded = float(decimal.Context(digits, decimal.ROUND_FLOOR).create_decimal(repr(cut)))
        if abs(flag_rate(rounded) - exact) <= 0.001 * min(exact, 1 - exact):
            return rounded
    return cut


def _text(cut: float) -> str:
    return "above all scores" if cut == math.inf else repr(float(cut)).removesuffix(".0")
