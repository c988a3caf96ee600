"""Which metrics get a chart over time, and in what order."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..._analysis.verdict import Finding
from ..._analysis.wording import slice_text
from ..._measures.catalog import title
from ..breakdown import Breakdown, joined
from ..history_plots import Named, drift_chart, estimate_chart, history_chart
from ..views import history_of
from .blocks import Figure
from .choices import Focus

MEANINGS = {
    "roc_auc": "How often a positive is ranked above a negative",
    "average_precision": "Precision, averaged over all thresholds",
    "break_even_point": "Precision where it equals recall",
    "precision": "Of the rows flagged, the share that is right",
    "recall": "Of the true cases, the share that is found",
    "f1": "Precision and recall in one number",
    "accuracy": "The share of all rows predicted rightly",
    "subset_accuracy": "The share of rows with every label right",
    "flag_rate": "The share of rows that reach the threshold",
    "mean": "The average over all predictions",
    "drift_ks": "The most that any threshold's flag rate has moved",
}
_USUAL = ("roc_auc", "precision", "recall", "accuracy", "flag_rate", "mean")
_MAX_METRICS = 4  # beside those with a finding
_ESTIMATE = "From scores alone. A cross is a real value too far from it."


def leading_figure(model: Breakdown) -> Figure | None:
    """The history behind the chief finding, with its slice beside all rows, or the usual one."""
    verdict = model.verdict
    if not verdict.findings:
        return next(history_figures("", model, Focus()), None)
    # Drift in one slice matters less than a metric that was worse, even if that is over.
    first = min(verdict.findings, key=lambda f: f.basis == "scores" and bool(f.slice))
    series = [("", model)]
    if first.slice:
        series = [(slice_text(first.slice), model.narrowed(first.slice)), ("all rows", model)]
    elif hit := _hardest_hit(first, verdict.findings):
        series = [("all rows", model), (slice_text(hit.slice), model.narrowed(hit.slice))]
    findings = [f for f in verdict.findings if f.slice == first.slice]
    return _figure(slice_text(first.slice), series, result_key(first), findings)


def _hardest_hit(overall: Finding, findings: Sequence[Finding]) -> Finding | None:
    """The broadest slice in which the same trouble is at least twice as large."""

    def change(finding: Finding) -> float:
        return abs(finding.value - finding.baseline)

    shared = [finding for finding in findings if finding.slice and overall.explains(finding)]
    hit = [finding for finding in shared if change(finding) >= 2 * change(overall)]
    return min(hit, key=lambda f: (len(f.slice), -change(f)), default=None)


def history_figures(name: str, model: Breakdown, focus: Focus) -> Iterator[Figure]:
    """The chosen metric, those with findings, the usual ones, and then drift and the estimate."""
    findings = focus.findings(model)
    defined = [m for m in (*focus.verdict(model).metrics, *_USUAL) if _has_history(model, m)]
    if not defined and model.periods:  # a user's own kind
        defined = [c.metric for c in model.periods.columns.values() if c.is_metric]
    keys = [focus.metric, *map(result_key, findings), *list(dict.fromkeys(defined))[:_MAX_METRICS]]
    if model.scores and (baseline := model.scores.baseline):
        keys += "drift_ks", f"estimated_{baseline.headline}"
    for key in dict.fromkeys(keys):
        if figure := _figure(name, [("", model)], key, findings):
            yield figure


def result_key(finding: Finding) -> str:
    """The result that a finding is about, such as "recall" or "estimated_recall"."""
    return f"estimated_{finding.metric}" if finding.basis == "estimate" else finding.metric


def _figure(name: str, series: Named, key: str, findings: Sequence[Finding]) -> Figure | None:
    if not _has_history(series[0][1], key):
        return None
    alone = [("", series[0][1])]  # The title has its name.
    own = [finding for finding in findings if result_key(finding) == key]
    if key == "drift_ks":
        return Figure(joined(name, "Drift of the scores"), MEANINGS[key], drift_chart(alone, own))
    heading, metric = joined(name, title(key)), key.removeprefix("estimated_")
    if metric != key and series[0][1].scores:
        return Figure(heading, _ESTIMATE, estimate_chart(alone, metric, own))
    return Figure(heading, MEANINGS.get(key, ""), history_chart(series, key, own))


def _has_history(model: Breakdown, metric: str) -> bool:
    """Whether there are several periods, and the metric is defined in any."""
    found = history_of(model, metric)
    return any(len(periods) > 1 and not np.isnan(column.values).all() for periods, column in found)
