"""Run `streammetrics monitor` on loopback, talk to it, and soak it."""

import http.client
import json
import os
import re
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import streammetrics as sm

JSON_LINES = {"Content-Type": "application/x-ndjson"}


def json_lines(events):
    """A body, in which text stands for itself."""
    return "".join(f"{e if isinstance(e, str) else json.dumps(e)}\n" for e in events).encode()


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def json(self):
        return json.loads(self.body)


def ask(port, path, body=None, headers=None, method=None):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=120)) as connection:
        connection.request(method or ("GET" if body is None else "POST"), path, body, headers or {})
        response = connection.getresponse()
        return Reply(response.status, response.headers, response.read())


def post(port, events, key=None, **headers):
    body = events if isinstance(events, bytes) else json_lines(events)
    return ask(
        port, "/events", body, JSON_LINES | ({"Idempotency-Key": key} if key else {}) | headers
    )


class Listening:
    """A monitor of the columns y and p. It keeps its port when it is started again."""

    def __init__(self, state, options="", **environment):
        self.state, self.port, self.options = Path(state), 0, options
        self._environment = os.environ | environment

    def start(self):
        fixed = f"monitor --listen --label y --score p --port {self.port} {self.options}"
        with self.state.with_suffix(".log").open("wb") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "streammetrics", *fixed.split(), "--state", self.state],
                stdin=subprocess.DEVNULL,
                stderr=log,
                env=self._environment,
            )
        while not (found := re.search(r"serving (http://\S+:(\d+))/", self.said)):
            assert self.process.poll() is None, self.said
            time.sleep(0.02)
        self.url, self.port = found[1], int(found[2])
        return self

    @property
    def said(self):
        return self.state.with_suffix(".log").read_text()

    @property
    def resident_bytes(self):
        pages = Path(f"/proc/{self.process.pid}/statm").read_text().split()[1]
        return int(pages) * os.sysconf("SC_PAGE_SIZE")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.terminate()
        return self.process.wait(120)

    __enter__ = start

    def __exit__(self, *_):
        self.stop()


HOUR = 3600
SOAKED = "--id id --time t --by shop --max-wait 6h --window 12h --step 1h --save-every 0.5"
SHOPS_A_DAY = 2000
STRAYS = ["{", {"id": "a", "y": 7}, {"id": "b", "p": "high"}, {"id": "c", "p": 0.5, "t": 1.7e12}]


class Soaked(NamedTuple):
    ours: dict[str, int]
    recount: dict[str, int]
    kills: int
    resident_bytes: list[int]  # at the end of each day of the longest run between kills


def simulated(days, rows_an_hour, rng):
    """Predictions, most of which get a label within the wait."""
    size, start = days * 24 * rows_an_hour, (time.time() // HOUR - (days + 9) * 24) * HOUR
    rows = pd.DataFrame({"id": np.arange(size), "p": rng.random(size).round(4)})
    rows["t"] = start + rows.id * (HOUR / rows_an_hour)
    rows["shop"] = rows.id * SHOPS_A_DAY // (24 * rows_an_hour) + rng.integers(50, size=size)
    rows["y"] = (rng.random(size) < rows.p).astype(int)
    rows["labelled"] = np.where(
        rng.random(size) < 0.8, rows.t + rng.uniform(0, 4 * HOUR, size), None
    )
    return rows.astype({"labelled": float})


def hourly_bodies(rows):
    """Each hour's events, with a repeated prediction, a time far ahead and four bad lines."""
    labels = rows.dropna()[["id", "y", "labelled"]].rename(columns={"labelled": "t"})
    labels = dict(list(labels.sort_values("t").groupby(labels.t // HOUR)))
    predictions = dict(list(rows[["id", "p", "shop", "t"]].groupby(rows.t // HOUR)))
    for hour in sorted(predictions | labels):
        parts = [part[hour] for part in (predictions, labels) if hour in part]
        parts += [predictions[hour][-1:]] if hour in predictions else []
        ahead = {"id": f"ahead {hour}", "p": 0.5, "shop": 0, "t": (hour + 72) * HOUR}
        strays = [e if isinstance(e, str) else {"t": hour * HOUR} | e for e in (ahead, *STRAYS)]
        text = "".join(part.to_json(orient="records", lines=True) for part in parts)
        yield json_lines(strays) + text.encode()


def soak(state, days, rows_an_hour, kills):
    """The kills come at random moments of the first and last days, and each post is retried."""
    rng = np.random.default_rng(0)
    rows, calm = simulated(days, rows_an_hour, rng), range(24 * (days // 4), 24 * (days - 1))
    doomed = rng.choice([hour for hour in range(24 * days) if hour not in calm], kills, False)
    resident, refused, killed = [], 0, 0
    with Listening(state, SOAKED) as monitor:
        for hour, body in enumerate(hourly_bodies(rows)):
            if hour in doomed:
                (timer := threading.Timer(rng.uniform(0, 0.02), monitor.kill)).start()
                with suppress(OSError, http.client.HTTPException):
                    post(monitor.port, body, str(hour))
                timer.join()
                monitor.start()
                killed += 1
            refused += post(monitor.port, body, str(hour)).json()["refused"]
            if hour in calm and hour % 24 == 23:
                resident.append(monitor.resident_bytes)
    join, posts = sm.load(state), hour + 1
    results = join.current().total().total().compute_all()
    labelled = rows.dropna()
    last_hours = labelled[labelled.t >= rows.t.max() // HOUR * HOUR - 11 * HOUR]
    in_window = {int(key): group.count for key, group in join.current().current().items()}
    ours = {name: results[name] for name in ("count", "positives", "tp", "fp")} | {
        "unlabelled": join.pending + join.expired,
        "duplicates": join.duplicates,
        "refused": refused,
        "shops that are right": sum(
            in_window.get(shop) == count for shop, count in last_hours.shop.value_counts().items()
        ),
    }
    recount = {
        "count": len(labelled),
        "positives": labelled.y.sum(),
        "tp": len(labelled.query("y == 1 and p >= 0.5")),
        "fp": len(labelled.query("y == 0 and p >= 0.5")),
        "unlabelled": len(rows) - len(labelled) + posts,
        "duplicates": 24 * days,
        "refused": len(STRAYS) * posts,
        "shops that are right": last_hours.shop.nunique(),
    }
    return Soaked(ours, recount, killed, resident)
