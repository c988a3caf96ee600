"""What the tests of the command line share."""

import csv as csv_module
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
from support import binary

from streammetrics._files.events import EventReader
from streammetrics._metrics.uncertainty import is_quick
from streammetrics.cli.live import live_model
from streammetrics.cli.options import LiveOptions
from streammetrics.cli.settings import Settings

COLUMNS = "--label label --score score"
CLEAN = "label,score\n1,0.9\n0,0.25\n1,0.6\n0,0.7\n"
Y, P = [1, 0, 1, 0], [0.9, 0.25, 0.6, 0.7]
EXPECTED = binary(Y, P)


def printed(model):
    """What `--json` prints for a plain model: its results, and the ends of their intervals."""
    found = model.compute()
    for name in filter(is_quick, list(found)):
        found[f"{name}_lower"], found[f"{name}_upper"] = model.confidence_interval(name)
    return found


def shared_settings(**options):
    """What `--label y --score p` and the given options make."""
    return Settings(**{"label": "y", "score": ["p"]} | options)


def live(settings, **options):
    """The empty model of a monitor, and a function that adds lines to it and gives their faults."""
    model, reader = live_model(settings, LiveOptions(**options)), EventReader(settings.schema)

    def add(text):
        return reader.read(text.encode().splitlines()).add_to(model, settings.schema.explain)

    return model, add


def parquet(columns, **options):
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table(columns), sink, **options)
    return sink.getvalue().to_pybytes()


def csv(columns, **options):
    """Text for a dict of columns."""
    writer = csv_module.writer(text := io.StringIO(), lineterminator="\n", **options)
    writer.writerows([columns, *zip(*columns.values(), strict=True)])
    return text.getvalue()


def json_lines(columns):
    rows = zip(*columns.values(), strict=True)
    return "".join(json.dumps(dict(zip(columns, row, strict=True))) + "\n" for row in rows)
