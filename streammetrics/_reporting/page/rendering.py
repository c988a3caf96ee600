"""Put the page together, and write it as HTML."""

from __future__ import annotations

import base64
import hashlib
import re
from collections.abc import Mapping, Sequence
from functools import cache
from importlib import resources
from typing import TYPE_CHECKING, NamedTuple

from ..._kernels.threads import FIRST_USE
from ..charts import COLOURS
from ..snapshot import Snapshot
from .choices import Focus, Menu
from .opening import banners, summaries
from .panels import panels
from .svg import Drawing

if TYPE_CHECKING:
    from jinja2 import Template

# A line should not break within a date, or within "region = APAC".
_UNBROKEN = re.compile(r"(\b\d{4}-\d\d-\d\d\b|\b\w{1,12} = \w{1,12}\b)")
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; base-uri 'none'"


class Live(NamedTuple):
    """What only the live page has. The verdict is of all rows, and the rest of those in `shown`."""

    refresh: float
    menus: Sequence[Menu]
    notices: Sequence[str]
    shown: Snapshot
    focus: Focus
    counters: Mapping[str, int]


def render(
    results: Snapshot, heading: str, notes: Mapping[str, str], live: Live | None = None
) -> str:
    shown, focus = (live.shown, live.focus) if live else (results, Focus())
    page = _template().render(
        heading=heading,
        notes=notes,
        live=live,
        banners=banners(results),
        summaries=[one for model in shown.models for one in summaries(model, focus)],
        panels=list(panels(results, shown, focus, live.counters if live else {})),
    )
    return page.encode(errors="replace").decode()  # A key may hold half of a surrogate pair.


@cache
def _template() -> Template:
    try:
        with FIRST_USE:
            import jinja2
    except ImportError as error:
        raise ImportError("reports need an extra: pip install 'streammetrics[report]'") from error
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        undefined=jinja2.StrictUndefined,
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    script = (resources.files(__package__) / "templates" / "live.js").read_text("utf-8")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    scripting = f"script-src 'sha256-{digest}'; connect-src 'self'; form-action 'self'"
    pages.globals |= {"policy": _POLICY, "live_policy": f"{_POLICY}; {scripting}", "script": script}
    pages.globals |= {"colours": COLOURS, "Drawing": Drawing}
    pages.filters |= {"digest": _digest, "pieces": _UNBROKEN.split}
    return pages.get_template("page.html")


def _digest(text: str) -> str:
    """An id that stays with a block while others come and go, whatever its title holds."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]
