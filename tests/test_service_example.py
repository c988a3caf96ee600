"""examples/service, with its monitor's own command, gunicorn and a real Prometheus."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import pytest
from monitors import ask
from support import ROOT, eventually

import streammetrics as sm

pytestmark = pytest.mark.heavy
SERVICE = ROOT / "examples" / "service"


@contextmanager
def server(name, command, folder, address, **options):
    """Run a command that logs its port after some words, and give the process and that port."""
    with (log := folder / f"{name}.log").open("wb") as file:
        process = subprocess.Popen(command, cwd=folder, stderr=file, **options)
    try:
        pattern = rf"{address}.*?127\.0\.0\.1:([1-9]\d*)"
        found = eventually(lambda: re.search(pattern, log.read_text()) or process.poll(), 120)
        assert process.poll() is None, log.read_text()
        yield process, int(found[1])
    finally:
        process.terminate()
        process.wait(120)


def unit_command(port):
    line = re.search(
        r"ExecStart=\S+ (.*)", (SERVICE / "fraud-monitor.service").read_text().replace("\\\n", "")
    )
    words = re.sub(r"/\S+/", "", line[1]).replace("8470", str(port)).split()
    return [sys.executable, "-m", "streammetrics", *words]


@pytest.mark.parametrize("preload", [[], ["--preload"]], ids=["plain", "preload"])
def test_workers_share_a_monitor_and_prometheus_pages_when_the_model_degrades(tmp_path, preload):
    def script(name, *arguments):
        subprocess.run([sys.executable, SERVICE / name, *arguments], cwd=tmp_path, check=True)

    def query(expression):
        reply = ask(prometheus, f"/api/v1/query?query={expression}")
        return reply.json()["data"]["result"] if reply.status == 200 else []

    def pages():
        alerts = [alert["metric"] for alert in query("ALERTS")]
        return {
            a["alertname"]
            for a in alerts
            if a["severity"] == "page" and a["alertstate"] == "firing"
        }

    script("make_baseline.py")
    with ExitStack() as stack:
        first, port = stack.enter_context(server("monitor", unit_command(0), tmp_path, "serving"))
        config = (SERVICE / "prometheus.yml").read_text().replace("15s", "2s")
        (tmp_path / "prometheus.yml").write_text(config.replace("8470", str(port)))
        shutil.copy(SERVICE / "alerts.yml", tmp_path)
        command = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        command += ["--web.listen-address=127.0.0.1:0"]
        _, prometheus = stack.enter_context(server("prometheus", command, tmp_path, "Listening on"))
        command = [sys.executable, "-m", "gunicorn", "--workers=3", "--bind=127.0.0.1:0", *preload]
        command += [f"--pythonpath={SERVICE}", "--max-requests=500", "app:app"]
        where = {
            "MONITOR_URL": f"http://127.0.0.1:{port}",
            "HOME": tmp_path,
            "XDG_RUNTIME_DIR": tmp_path,
        }
        gunicorn, app = stack.enter_context(
            server("app", command, tmp_path, "Listening at", env=os.environ | where)
        )

        script("traffic.py", f"--url=http://127.0.0.1:{app}", "--payments=600")
        # Any one scrape may time out, which hides every series until the next.
        healthy = "fraud_overall_rows==600", "fraud_rows", "fraud_overall_alarm==0"
        eventually(lambda: [len(query(series)) for series in healthy] == [1, 3, 1], 120)
        assert pages() == set()

        first.kill()  # The workers keep what comes while it is away.
        first.wait()
        script("traffic.py", f"--url=http://127.0.0.1:{app}", "--payments=20", "--degraded")
        stack.enter_context(server("monitor", unit_command(port), tmp_path, "serving"))
        script("traffic.py", f"--url=http://127.0.0.1:{app}", "--payments=1000", "--degraded")
        gunicorn.terminate()  # They flush as they exit.
        assert eventually(pages, 120) == {"ModelWorse"}
        gunicorn.wait(120)
    join = sm.load(tmp_path / "fraud.state")
    assert (join.current().count, set(join.counters().values())) == (1620, {0})
