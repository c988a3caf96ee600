"""The alert rules under promtool, and the Grafana dashboard's queries in a real Prometheus."""

import itertools
import json
import math
import re
import subprocess
import time
from functools import partial
from string import Template
from urllib.parse import urlencode

import numpy as np
import pytest
from monitors import Listening, ask, post
from support import eventually
from test_service_example import SERVICE, server
from test_verdict import rows

import streammetrics as sm

DASHBOARD = json.loads((SERVICE / "dashboard.json").read_text())
VARIABLES = {variable["name"]: variable for variable in DASHBOARD["templating"]["list"]}


def test_panels_have_their_own_ids_and_places_on_the_grid():
    panels, cells = DASHBOARD["panels"], []
    for x, y, w, h in ([panel["gridPos"][key] for key in "xywh"] for panel in panels):
        cells += itertools.product(range(x, x + w), range(y, y + h))
    assert len(set(cells)) == len(cells)
    assert max(x for x, _ in cells) < 24
    assert len({panel["id"] for panel in panels}) == len(panels)


@pytest.mark.heavy
def test_the_alert_rules_pass_their_tests():
    subprocess.run(["promtool", "test", "rules", SERVICE / "alerts_test.yml"], check=True)


@pytest.mark.heavy
def test_every_query_finds_numbers_in_a_real_prometheus(tmp_path):
    """Each query of a panel has an answer, and so does each name in a rule."""

    def numbers(expression):
        reply = ask(prometheus, f"/api/v1/query?{urlencode({'query': expression})}")
        assert reply.status in (200, 503), reply.body  # 503 means that it is still starting.
        results = reply.json()["data"]["result"] if reply.status == 200 else []
        return [found for found in results if math.isfinite(float(found["value"][1]))]

    countries, now = np.array(["DE", "FR"])[np.arange(8000) % 2], time.time()
    launch = sm.Grouped(sm.BinaryMetrics(), key_name="country")
    launch.update(*rows(8000), groups=countries)
    launch.save(tmp_path / "launch.state")
    # A third country has stopped, so that there is an outage.
    countries = np.r_[["IT"] * 400, ["DE"], countries]
    times = now - 3600 * np.repeat([12, 8, 4, 0], [200, 200, 1, 8000])
    y, p = rows(len(times), 1, 0.4 * (countries == "FR"))
    options = (
        f"--prefix fraud --id id --max-wait 1d --by country --baseline {tmp_path}/launch.state"
    )
    with Listening(tmp_path / "live.state", f"{options} --time t") as monitor:
        columns = np.arange(len(y)), y, p, countries, times
        events = zip(*(column.tolist() for column in columns), strict=True)
        post(
            monitor.port,
            [dict(zip(["id", "y", "p", "country", "t"], e, strict=True)) for e in events],
        )
        target = {
            "job_name": "fraud",
            "static_configs": [{"targets": [f"127.0.0.1:{monitor.port}"]}],
        }
        config = {"global": {"scrape_interval": "3s"}, "scrape_configs": [target]}
        (tmp_path / "prometheus.yml").write_text(json.dumps(config))
        command = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        command += ["--web.listen-address=127.0.0.1:0"]
        with server("prometheus", command, tmp_path, "Listening on") as (_, prometheus):
            eventually(lambda: numbers("count_over_time(fraud_overall_alarm[5m]) > 1"), 180)
            chosen = {
                name: own["current"]["value"] for name, own in VARIABLES.items() if "current" in own
            }
            queries = {
                Template(query["expr"]).substitute(chosen, metric=metric, __rate_interval="5m")
                for metric in VARIABLES["metric"]["query"].split(",")
                for panel in DASHBOARD["panels"]
                for query in panel["targets"]
            }
            queries |= set(re.findall(r"fraud_\w+", (SERVICE / "alerts.yml").read_text()))
            queries.remove("fraud_outage_start_timestamp_seconds")  # This feed has lost nothing.
            for query in queries:  # Any one scrape may time out, which hides every series.
                eventually(partial(numbers, query))
            alarms = eventually(partial(numbers, "fraud_alarm == 1"))
            assert [found["metric"]["country"] for found in alarms] == ["FR"]
