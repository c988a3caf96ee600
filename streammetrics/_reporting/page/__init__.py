"""One self-contained HTML page of results, saved or live. Needs the `report` extra."""

from .live import HEADERS, live_page
from .saved import report, write_page

__all__ = ["HEADERS", "live_page", "report", "write_page"]
