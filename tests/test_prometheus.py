import json
import math
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from urllib.error import URLError

import numpy as np
import pytest
from kinds import KINDS, arguments, make
from prometheus_client import CollectorRegistry, generate_latest
from support import ROOT, eventually, fetch, filled, samples

import streammetrics as sm
from streammetrics._measures.catalog import METRICS
from streammetrics.integrations.prometheus import Collector

SERVICE = ROOT / "examples" / "service"


def exposition(source):
    registry = CollectorRegistry()
    registry.register(Collector(source, prefix="m"))
    return generate_latest(registry).decode()


def live(kind):
    rows = arguments(kind)
    rows.pop("timestamp", None)
    return filled(make(kind), **rows)


def test_every_catalogued_metric_is_served():
    m = live("binary")
    found = samples(exposition(m))
    assert {f"m_{name}" for name in METRICS} - {name for name, *_ in found} == {"m_fbeta", "m_cost"}
    assert (found["m_rows",], found["m_ks",]) == (300, m.ks())
    assert found["m_roc_auc_max_error",] == m.compute()["roc_auc_max_error"] > 0


@pytest.mark.parametrize("kind", ["window grouped binary", "grouped window binary"])
def test_groups_become_labels_and_a_stopped_stream_is_empty(kind):
    found = samples(exposition(lambda: live(kind)))
    assert (
        found["m_overall_rows",]
        == sum(found["m_rows", key] for key in ("north", "south", "west"))
        == 300
    )
    stopped = samples(exposition(filled(make(kind), **arguments(kind))))
    assert stopped["m_overall_rows",] == 0
    assert all(
        math.isnan(value) for (name, *_), value in stopped.items() if name.endswith("roc_auc")
    )


AWKWARD_KEYS = ['a"b', "line\nbreak", "back\\slash", '"} 1\nm_rows{', "1", 1, "", None, "\ud800"]


def awkward():
    return filled(
        sm.Grouped(sm.BinaryMetrics()),
        [1] * 9,
        [0.5] * 9,
        groups={"Shop name": AWKWARD_KEYS, "job": "x"},
    )


def test_keys_stay_text_and_stay_apart():
    rows = {
        key[1:]: value
        for key, value in samples(exposition(awkward())).items()
        if key[0] == "m_rows"
    }
    assert list(rows.values()) == [1] * 9
    assert {("x", key) for key in AWKWARD_KEYS[:5]} <= set(rows)


@pytest.mark.heavy
def test_promtool_accepts_every_kind_and_the_rules():
    for source in *map(live, KINDS), awkward(), sm.LabelJoin(make("window binary"), max_wait="1h"):
        subprocess.run(
            ["promtool", "check", "metrics"], input=exposition(source), text=True, check=True
        )
    subprocess.run(["promtool", "check", "config", SERVICE / "prometheus.yml"], check=True)


@contextmanager
def running(*command):
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()


@pytest.mark.heavy
def test_a_real_server_scrapes_the_example_and_pages_when_the_model_degrades(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    rng = np.random.default_rng(0)

    def send(country, ids, is_degraded):
        for row in ids:
            payment = {"id": f"{country}{row}", "country": country, "amount": rng.exponential(300)}
            score = json.loads(fetch(f"{service}/score", payment))["score"]
            fetch(f"{service}/label", {"id": payment["id"], "fraud": (score > 0.5) != is_degraded})

    def query(expression):
        try:
            return json.loads(fetch(f"http://{address}/api/v1/query?query={expression}"))["data"][
                "result"
            ]
        except URLError:  # it is still starting
            return []

    def pages():
        alerts = [alert["metric"] for alert in query("ALERTS")]
        return {
            (alert["alertname"], alert["country"])
            for alert in alerts
            if alert["alertstate"] == "firing"
        }

    with running(
        sys.executable, SERVICE / "app.py", "--port=0", f"--state={tmp_path}/state"
    ) as app:
        service = app.stdout.readline().strip()
        config = (SERVICE / "prometheus.yml").read_text().replace("15s", "1s")
        (tmp_path / "config.yml").write_text(
            config.replace("127.0.0.1:8000", service.removeprefix("http://"))
        )
        shutil.copy(SERVICE / "alerts.yml", tmp_path)
        with running(
            "prometheus",
            f"--config.file={tmp_path}/config.yml",
            f"--storage.tsdb.path={tmp_path}/data",
            f"--web.listen-address={address}",
        ):
            send("DE", range(200), is_degraded=False)
            send("FR", range(20), is_degraded=True)  # too few rows to page anyone
            eventually(
                lambda: [
                    found for found in query("fraud_overall_rows") if found["value"][1] == "220"
                ]
            )
            time.sleep(2)
            assert not pages()
            send("DE", range(200, 600), is_degraded=True)
            assert eventually(lambda: len(found := pages()) == 2 and found) == {
                ("RocAucLow", "DE"),
                ("PrecisionLow", "DE"),
            }
    assert sm.load(tmp_path / "state").current().count == 620
