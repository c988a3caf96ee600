"""The `streammetrics` command. Needs the `cli` extra."""

import gc
import io
import sys
from importlib.util import find_spec

from .flags import reason

_NEEDED = (
    "duckdb filelock jinja2 prometheus_client pyarrow python_calamine rich starlette typer uvicorn"
)
# Arrow and Numba import these wherever they are installed, for features that no command uses.
_UNUSED = ("coverage", "pandas", "scipy", "yaml")


class _WithoutUnused:
    """An import hook that makes those packages look absent, which halves the time to start."""

    def find_spec(self, name: str, *_: object) -> None:
        if name in _UNUSED:
            raise ModuleNotFoundError(f"The command line does not use {name}.", name=name)


def main() -> None:
    """Run the command in `sys.argv`, and exit."""
    if lacking := [name for name in _NEEDED.split() if not find_spec(name)]:
        sys.exit(f"The command line lacks {', '.join(lacking)}: pip install 'streammetrics[cli]'")
    from .app import app

    try:
        app(prog_name="streammetrics")
    except (ValueError, OSError) as error:
        sys.exit(f"error: {reason(error)}")


def run() -> None:
    """As `main`, in a process of its own, which is set up to start and end quickly."""
    sys.meta_path.insert(0, _WithoutUnused())
    gc.set_threshold(200_000)  # Imports make many objects, and hardly any garbage.
    if isinstance(sys.stdout, io.TextIOWrapper):  # A pipe on Windows cannot spell every key.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        main()
    finally:
        gc.freeze()
