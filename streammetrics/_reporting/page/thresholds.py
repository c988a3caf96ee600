"""Where a binary model could cut, what each choice gives, and whether to move."""

import itertools
import math
from collections.abc import Callable
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from functools import partial

from ..._analysis.criteria import Costs
from ..._analysis.wording import percent, short
from ..._metrics.binary import BinaryMetrics
from ..._metrics.score_distribution import ScoreDistribution
from ..breakdown import Breakdown, joined
from ..text import TextTable
from ..views import all_scores, ranked_rows
from .blocks import Block, Listing
from .choices import Focus

_REMARK = "These thresholds were chosen on the rows shown, so expect a little less from new rows."
_NO_COSTS = "F1 does not know what each kind of error costs; give the costs for better advice."
_NO_LABELS = "Without labels of both classes, a threshold can be chosen only by what it flags."
_ALARM = "The model has got worse. Look for the cause before you move its threshold."
_MIN_ROWS = 30  # of each class, for advice
_FEW_ROWS = f"There are too few rows for advice, which needs {_MIN_ROWS} of each class."
_WORTH_MOVING = 0.02  # as a share of the F1 or the cost in use


def threshold_blocks(model: Breakdown, focus: Focus) -> list[Block]:
    """Advice and a table for each binary model. Scores alone give thresholds by flag rate."""
    blocks: list[Block] = []
    costs = model.rules.costs("cost")
    for single in model.singles:
        is_first, in_use = single is model.singles[0], single.threshold
        if in_use is None:
            continue
        if rows := ranked_rows(single):
            cuts = _cuts(rows, costs, model.baseline_value("recall") if is_first else math.nan)
            positives = single.built_in_results["positives"]
            advice = _FEW_ROWS
            if min(positives, rows.count - positives) >= _MIN_ROWS:
                advice = _advice(rows, in_use, next(iter(cuts.values())), costs)
            if not math.isnan(in_use):
                cuts = {"In use now": in_use} | cuts
            table = _table(rows, cuts, costs)
        elif is_first and (scores := all_scores(model)):
            advice, table = _NO_LABELS, _flag_table(scores)
        else:
            continue
        blocks.append(joined(single.name, advice))
        blocks.append(Listing(table._replace(title=joined(single.name, table.title))))
    if blocks and focus.verdict(model).status == "worse":
        blocks.insert(0, joined(model.name, _ALARM))
    return blocks


def _cuts(rows: BinaryMetrics, costs: Costs, recall: float) -> dict[str, float]:
    """The threshold for each goal, of which the first is advised. `recall` is the baseline's."""
    rounded = partial(_rounded, rows.flag_rate)
    cuts = {"Lowest cost": rounded(rows.best_threshold("cost", **costs))} if costs else {}
    cuts["Best F1"] = rounded(rows.best_threshold("f1"))
    goals = {f"The baseline's recall of {percent(recall)}": recall} if 0 < recall <= 1 else {}
    for goal, least in (goals | {"Find 90% of the positives": 0.9}).items():
        cuts[goal] = rounded(rows.threshold_at(recall=least), partial(_reaches, rows.recall, least))
    precise, strict = rows.threshold_at(precision=0.9), rows.threshold_at(fpr=0.01)
    return cuts | {
        "Be right in 90% of the flags": rounded(precise, partial(_reaches, rows.precision, 0.9)),
        "Flag at most 1% of the negatives": rounded(strict, lambda cut: rows.fpr(cut) <= 0.01),
    }


def _reaches(rate: Callable[[float], float], least: float, cut: float) -> bool:
    return rate(cut) >= least


def _table(rows: BinaryMetrics, cuts: dict[str, float], costs: Costs) -> TextTable:
    rates = {"Rows flagged": rows.flag_rate, "Precision": rows.precision, "Recall": rows.recall}
    rates["False positive rate"] = rows.fpr
    header, body = ["Goal", "Threshold", *rates, "F1", *["Cost a row"] * bool(costs)], []
    for goal, cut in cuts.items():
        cells = ["out of reach", *[""] * (len(header) - 2)]
        if not math.isnan(cut):
            cells = [_text(cut), *(percent(r(cut)) for r in rates.values()), short(rows.f1(cut))]
            cells += [short(rows.cost(threshold=cut, **costs))] if costs else []
        body.append([goal, *cells])
    remark = _REMARK if costs else f"{_REMARK} {_NO_COSTS}"
    return TextTable("What each threshold gives", header, body, remark=remark)


def _advice(rows: BinaryMetrics, in_use: float, best: float, costs: Costs) -> str:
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


def _flag_table(scores: ScoreDistribution) -> TextTable:
    body = []
    for share in 0.001, 0.01, 0.05, 0.1, 0.25:
        cut = _rounded(scores.flag_rate, scores.quantile(1 - share))
        body.append([f"Flag the top {100 * share:g}%", _text(cut), percent(scores.flag_rate(cut))])
    return TextTable("What each threshold flags", ["Goal", "Threshold", "Rows flagged"], body)


def _rounded(
    flag_rate: Callable[[float], float],
    cut: float,
    is_met: Callable[[float], bool] = lambda _: True,
) -> float:
    """The threshold in few digits that flags much the same rows, and still meets its goal."""
    if not math.isfinite(cut):
        return cut
    exact = flag_rate(cut)
    for digits, way in itertools.product(range(2, 17), (ROUND_FLOOR, ROUND_CEILING)):
        rounded = float(Context(digits, way).create_decimal(repr(cut)))
        is_close = abs(flag_rate(rounded) - exact) <= 0.005 * min(exact, 1 - exact)
        if is_close and is_met(rounded):
            return rounded
    return cut


def _text(cut: float) -> str:
    return "above all scores" if cut == math.inf else repr(float(cut)).removesuffix(".0")
