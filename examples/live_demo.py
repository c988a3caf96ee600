"""Watch a model go bad: start a monitor, send it made-up traffic, and wait for the alarm.

After some seconds the model starts to miss positives in one region. The program ends when the
alarm fires, or with --stay when you press Ctrl-C.
"""

import argparse
import collections
import contextlib
import itertools
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from pathlib import Path

import numpy as np

import streammetrics as sm

ROWS_A_SECOND, LABEL_DELAY, PATIENCE = 1000, 2, 120
OPTIONS = (
    "--listen --port 0 --score score --label label --by region --id id --max-wait 10s "
    "--window 15s --step 3s --keep 5m"
)
rng = np.random.default_rng(0)


def traffic(rows, is_broken=False):
    """Regions, labels and scores. A broken model has lost an input for many rows of one region."""
    regions = rng.choice(["EU", "AMER", "APAC"], rows)
    risk = 3 * rng.standard_normal(rows) - 2
    labels = rng.random(rows) < 1 / (1 + np.exp(-risk))
    is_hit = is_broken & (regions == "APAC") & (rng.random(rows) < 0.45)
    logits = np.where(is_hit, -2.5, risk) + 0.7 * rng.standard_normal(rows)
    return regions, labels, 1 / (1 + np.exp(-logits))


@contextlib.contextmanager
def monitor(folder):
    """Run `streammetrics monitor` with the model's launch as its baseline, and give its address."""
    regions, labels, scores = traffic(60_000)
    launch = sm.Grouped(sm.BinaryMetrics(), key_name="region")
    launch.update(labels, scores, groups=regions)
    launch.save(folder / "launch.state")
    command = [sys.executable, "-m", "streammetrics", "monitor", *OPTIONS.split()]
    command += ["--state", folder / "live.state", "--baseline", folder / "launch.state"]
    # It serves loopback alone, so it needs no token.
    environment = {k: v for k, v in os.environ.items() if k != "STREAMMETRICS_TOKEN"}
    with subprocess.Popen(
        command, env=environment, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            first = process.stderr.readline()
            if not (found := re.search(r"(http://\S+)/metrics", first)):
                sys.exit(first + process.stderr.read())
            threading.Thread(target=process.stderr.read, daemon=True).start()
            yield found[1]
        finally:
            process.terminate()


def alarms(url):
    """The series that Prometheus would alert on."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"{url}/metrics") as reply:
        return re.findall(r"^(streammetrics_\w*alarm\b.*) 1\.0$", reply.read().decode(), re.M)


def run(url, healthy_seconds, stay):
    client, ids, waiting = sm.Client(url), itertools.count(), collections.deque()
    started, has_fired = time.monotonic(), False
    with contextlib.closing(client):
        for second in itertools.count():
            if second == healthy_seconds:
                print(f"{second:3} s  The model breaks in APAC.", flush=True)
            regions, labels, scores = traffic(ROWS_A_SECOND, second >= healthy_seconds)
            waiting.append([])
            for region, label, score in zip(regions, labels, scores, strict=True):
                client.send(id=(row := next(ids)), score=float(score), region=str(region))
                waiting[-1].append({"id": row, "label": int(label)})
            for event in waiting.popleft() if len(waiting) > LABEL_DELAY else ():
                client.send(event)
            firing = alarms(url) if second % 2 and not has_fired else []
            if any("APAC" in series for series in firing):  # That of all regions may come first.
                has_fired = True
                print(f"{second:3} s  The alarm fired:", *firing, sep="\n       ", flush=True)
                if not stay:
                    return
                print("The page goes on updating. Press Ctrl-C to stop.", flush=True)
            if not has_fired and second > healthy_seconds + PATIENCE:
                sys.exit("The alarm did not fire.")
            time.sleep(max(0, started + second + 1 - time.monotonic()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--healthy", type=int, default=30, help="seconds before the model breaks")
    parser.add_argument("--stay", action="store_true", help="go on after the alarm")
    arguments = parser.parse_args()
    with (
        contextlib.suppress(KeyboardInterrupt),
        tempfile.TemporaryDirectory() as folder,
        monitor(Path(folder)) as url,
    ):
        print(f"Open {url}/ and watch. The model breaks in {arguments.healthy} s.", flush=True)
        run(url, arguments.healthy, arguments.stay)
