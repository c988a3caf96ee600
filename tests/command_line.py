"""What the tests of the command line share."""

from support import binary

from streammetrics._metrics.uncertainty import is_quick
from streammetrics.cli.settings import Settings

COLUMNS = "--label label --score score"
CLEAN = "label,score\n1,0.9\n0,0.25\n1,0.6\n0,0.7\n"
EXPECTED = binary([1, 0, 1, 0], [0.9, 0.25, 0.6, 0.7])


def printed(model):
    """What `--json` prints for a plain model: its results, and the ends of their intervals."""
    found = model.compute()
    for name in filter(is_quick, list(found)):
        found[f"{name}_lower"], found[f"{name}_upper"] = model.confidence_interval(name)
    return found


def shared_settings(**options):
    """What `--label y --score p` and the given options make."""
    return Settings(**{"label": "y", "score": ["p"]} | options)
