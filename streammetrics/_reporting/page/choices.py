"""What the reader of the live page can choose, and how an address names it."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple
from urllib.parse import quote, unquote, urlencode

from ..._analysis.verdict import Finding, Verdict
from ..._analysis.wording import key_text
from ..._compose.narrowing import key_values
from ..._compose.window import Moment
from ..._core.accumulator import all_results
from ..._inputs import periods
from ..._inputs.keys import Key, sorted_places
from ..._measures.catalog import METRICS, title
from ..breakdown import Breakdown
from ..charts import cut_short

_MAX_OPTIONS = 1000  # in the menu of a key column; the address can still name any other
_SPANS = {"1m": "minute", "15m": "15 minutes", "1h": "hour", "6h": "6 hours", "1d": "day"}
_SPANS |= {f"{days}d": f"{days} days" for days in (7, 30, 90, 365)}
_SPECIAL_KEYS = {"(missing)": None, "(empty)": ""}


class Menu(NamedTuple):
    """Its options map what the address says to what the reader sees."""

    name: str
    label: str
    options: Mapping[str, str]
    chosen: str


class Focus(NamedTuple):
    """What the page is about below the verdict. A saved report has the defaults.

    Attributes:
        whole: On the live page, the model before any choice narrowed it.
        covers: The chosen slice and span, in words.
    """

    whole: Breakdown | None = None
    where: Mapping[str, Key] = {}
    metric: str = ""
    span: str = ""
    covers: str = ""

    def verdict(self, model: Breakdown) -> Verdict:
        return (self.whole or model).verdict

    def findings(self, model: Breakdown) -> list[Finding]:
        """Those of exactly the rows that are shown."""
        wanted = _parameters(self.where)
        return [f for f in self.verdict(model).findings if _parameters(f.slice) == wanted]

    def links(self, slices: Sequence[Mapping[str, Key]]) -> list[str]:
        """The addresses that narrow the live page to each slice."""
        kept = {name: text for name, text in (("metric", self.metric), ("span", self.span)) if text}
        queries = (_parameters({**self.where, **keys}) | kept for keys in slices if self.whole)
        return [f"?{urlencode(query, errors='replace')}#choices" for query in queries]


def slice_menus(model: Breakdown, query: Mapping[str, str]) -> tuple[list[Menu], dict[str, Key]]:
    """A menu for each key column, and what is chosen. Of many keys, those with a finding stay."""
    menus, where = [], dict[str, Key]()
    for column, keys in key_values((model.scores or model).source).items():
        wanted = [f.slice[column] for f in model.verdict.findings if column in f.slice]
        keys, chosen = keys[:_MAX_OPTIONS] + wanted[:_MAX_OPTIONS], ""
        if text := query.get(f"by.{column}"):
            keys.append(where.setdefault(column, _key(text)))
            chosen = _parameter(keys[-1])
        ordered = (keys[place] for place in sorted_places(keys).tolist())
        options = {_parameter(key): cut_short(key_text(key), 60) or "(empty)" for key in ordered}
        menus.append(Menu(f"by.{column}", column, {"": "All"} | options, chosen))
    return menus, where


def metric_menu(model: Breakdown, query: Mapping[str, str]) -> Menu:
    """Every metric but the plain counts, such as that of true positives."""
    known = {key: METRICS[key] for key in all_results(model.singles[0].leaf) if key in METRICS}
    names = [key for key, m in known.items() if m.direction or m.ideal or m.cap < math.inf]
    names += [column.metric for column in model.overall.columns.values() if column.is_metric]
    options = {"": "The usual ones"} | {name: title(name) for name in sorted(names, key=title)}
    return _menu("metric", options, query)


def span_menu(
    model: Breakdown, query: Mapping[str, str], now: Moment | None
) -> tuple[Menu, Moment | None]:
    """The spans that the kept periods can serve, and the start of the chosen one if it has one."""
    if not (window := model.history):
        return _menu("span", {"": "All rows", "all": "All rows"}, query)._replace(options={}), None
    options = {"": f"Current window ({window.options.size}{' rows' * window.by_rows})"}
    starts: dict[str, Moment] = {}
    newest = ((model.scores and model.scores.history) or window).state.newest
    if not window.by_rows and (last := newest if now is None else window.pane_at(now)) is not None:
        step, kept = (_micros(length) for length in (window.options.step, window.options.keep))
        for name, words in _SPANS.items():
            if 2 * step <= _micros(name) <= kept:
                options[name] = f"Last {words}"
                starts[name] = window.pane_start(last + 1 - round(_micros(name) / step))
    menu = _menu("span", options | {"all": "All time"}, query)
    return menu, starts.get(menu.chosen)


def _menu(name: str, options: Mapping[str, str], query: Mapping[str, str]) -> Menu:
    chosen = query.get(name, "")
    return Menu(name, name.capitalize(), options, chosen if chosen in options else "")


def _micros(length: object) -> int:
    return periods.length(length, "span").micros


def _parameters(where: Mapping[str, Key]) -> dict[str, str]:
    return {f"by.{column}": _parameter(key) for column, key in where.items()}


def _parameter(key: Key) -> str:
    """A key in ASCII, since a form would change its line breaks and drop its control characters."""
    if key is None or key == "":
        return "(missing)" if key is None else "(empty)"
    return quote(str(key), safe=" /:,@+", errors="surrogatepass")


def _key(parameter: str) -> Key:
    try:
        return _SPECIAL_KEYS.get(parameter, unquote(parameter, errors="surrogatepass"))
    except UnicodeDecodeError:
        return parameter
