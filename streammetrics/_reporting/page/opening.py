"""The top of the page: the verdict, and the headline numbers."""

import math
from collections.abc import Iterator, Sequence

from ..._analysis.verdict import Finding
from ..._analysis.wording import interval_text, short
from ..._measures.catalog import title
from .. import text
from ..breakdown import Breakdown
from ..head_to_head import comparison_sentences
from ..records import Section
from ..snapshot import Snapshot
from .blocks import Banner, Summary, Tile
from .choices import Focus
from .history import MEANINGS, leading_figure, result_key

_BASES = {
    "labels": "Judged on labels",
    "estimate": "Judged on an estimate, without labels",
    "scores": "Judged on scores alone",
}
_HINT = "To learn whether the model has got worse, give a baseline or keep the rows by period."
_MAX_TILES = 6
_TILES = (
    "cost",
    "roc_auc",
    "average_precision",
    "precision",
    "recall",
    "f1",
    "subset_accuracy",
    "accuracy",
)
_ESTIMATES = tuple(f"estimated_{name}" for name in ("roc_auc", "precision", "recall", "accuracy"))
_SCORE_TILES = ("flag_rate", "mean", "drift_ks", "drift_class_shift", *_ESTIMATES, "median")


def banners(results: Snapshot) -> list[Banner]:
    """Trouble comes first, and then the answer on two models."""
    found = [_banner(model) for model in results.models]
    if both := results.head_to_head:
        answer, *evidence = comparison_sentences(both)
        found = [banner for banner in found if banner.status != "undecided"]
        found.insert(0, Banner("comparison", "Comparison", answer, evidence))
    order = "worse", "drifted", "recovered", "comparison", "undecided", "healthy"
    return sorted(found, key=lambda banner: order.index(banner.status))


def _banner(model: Breakdown) -> Banner:
    verdict = model.verdict
    basis = "" if verdict.status == "undecided" else _BASES[verdict.basis]
    head = verdict.status, verdict.label, verdict.headline, verdict.summary
    notes = verdict.notes or ([] if model.can_compare else [_HINT])
    return Banner(*head, notes, basis, model.singles[0].name, leading_figure(model))


def summaries(model: Breakdown, focus: Focus) -> Iterator[Summary]:
    """Before there are labels, the headline numbers are those of the scores."""
    for single in model.singles:
        judged = model if single is model.singles[0] else None
        sources = [single, model.scores] if judged else [single]
        sections = [source.overall for source in sources if source and source.total.count]
        tiles = _tiles(sections, _keys(single, focus.metric), judged, focus.findings(model))
        facts = {"Covers": focus.covers or model.covers} | text.facts(single)
        yield Summary(single.name, list(tiles)[:_MAX_TILES], facts)


def score_tiles(model: Breakdown) -> list[Tile]:
    """What the scores say of every prediction, unless the top of the page has it already."""
    if not (model.scores and model.scores.total.count and _is_labelled(model)):
        return []
    return list(_tiles([model.scores.overall], _SCORE_TILES, None, ()))[:_MAX_TILES]


def _is_labelled(model: Breakdown) -> bool:
    return model.has_labels and model.total.count > 0


def _keys(single: Breakdown, metric: str) -> list[str]:
    """The metrics that the page can explain, or else all of them, as for a user's own kind."""
    columns = single.overall.columns
    known = [key for key in _TILES if key in columns] if _is_labelled(single) else _SCORE_TILES
    return [*dict.fromkeys([metric, *(known or [k for k, c in columns.items() if c.is_metric])])]


def _tiles(
    sections: Sequence[Section],
    keys: Sequence[str],
    judged: Breakdown | None,
    findings: Sequence[Finding],
) -> Iterator[Tile]:
    """`judged` is the model whose baseline and findings they have, if any."""
    for key in keys:
        section = next((section for section in sections if key in section.columns), None)
        if section is None or math.isnan(value := section.columns[key].values.item()):
            continue
        name, flag, tone = key.removeprefix("estimated_"), "", ""
        lower, upper = section.intervals(section.columns[key])[0]
        details = [interval_text(lower, upper, short)]
        if judged and not math.isnan(before := judged.baseline_value(name)):
            details.append(f"Baseline {short(before)}")
        if judged and (own := [finding for finding in findings if result_key(finding) == key]):
            is_on = any(finding.lasts for finding in own)
            flag, tone = ("Alarm", "worse") if is_on else ("Past alarm", "recovered")
        meaning = MEANINGS.get(name, "") if name == key else "From the scores, without labels"
        yield Tile(title(key), short(value), details, meaning, flag, tone)
