"""A real `monitor --listen` on loopback, with its journal on the temporary folder's disk. Each post
has 1,000 events and an idempotency key, and its sender waits for the answer. A rate is the best of
two or three runs of 100 posts."""

import http.client
import os
import tempfile
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np

import streammetrics as sm
from tests.monitors import JSON_LINES, Listening, json_lines, post, soak

from .harness import limits, shown, table, verdict

BATCH, WANTED = 1000, 200_000


def bodies(event, count):
    rng = np.random.default_rng(0)
    rows = zip(range(count * BATCH), rng.random(count * BATCH).tolist(), strict=True)
    events = [event(at, score) for at, score in rows]
    return [json_lines(events[at : at + BATCH]) for at in range(0, len(events), BATCH)]


def plain(at, score):
    return {"y": int(at % 7 < 7 * score), "p": score}


def grouped(at, score):
    return plain(at, score) | {"shop": f"shop {at % 20}"}


def timed(at, score):
    return grouped(at, score) | {"t": time.time()}


def joined(at, score):
    """Predictions, each with the label of an earlier one after it."""
    if at % 2:
        return {"id": str(uuid.UUID(int=max(at - 5001, 0))), "y": int(score > 0.5)}
    return {"id": str(uuid.UUID(int=at)), "p": score, "shop": f"shop {at % 40}"}


CASES = {
    "labels and scores": (plain, ""),
    "20 groups": (grouped, "--by shop"),
    "20 groups and times": (timed, "--by shop --time t"),
    "a join by UUID, 20 groups": (joined, "--by shop --id id --max-wait 1h"),
}


def events_a_second(port, given, senders):
    def send(part):
        with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            for body in part:
                key = {"Idempotency-Key": os.urandom(16).hex()}
                connection.request("POST", "/events", body, JSON_LINES | key)
                assert b'"taken":1000,' in connection.getresponse().read()

    started = time.perf_counter()
    with ThreadPoolExecutor(senders) as pool:
        list(pool.map(send, [given[at::senders] for at in range(senders)]))
    return len(given) * BATCH / (time.perf_counter() - started)


def throughput(scratch):
    for name, (event, options) in CASES.items():
        given = bodies(event, 500)
        with Listening(scratch / f"{event.__name__}.state", options) as monitor:
            runs = [given[at : at + 100] for at in range(0, len(given), 100)]
            one = max(events_a_second(monitor.port, run, 1) for run in runs[:3])
            four = max(events_a_second(monitor.port, run, 4) for run in runs[3:])
        met = verdict(name, max(one, four) >= WANTED)
        yield name, shown(one, ""), shown(four, ""), f"{WANTED:,}, {met}"


def client_costs(scratch, events=50_000):
    """The caller's CPU time in `send`, and the whole process's until the monitor has answered."""
    scores = {"floats": 0.25, "NumPy scalars": np.float32(0.25)}
    with (
        Listening(scratch / "client.state", "--by shop") as monitor,
        sm.Client(monitor.url) as client,
    ):
        post(monitor.port, [grouped(0, 0.5)] * BATCH)
        for name, score in scores.items():
            runs = []
            for _ in range(3):
                own, whole = time.thread_time(), time.process_time()
                for at in range(events):
                    client.send(id=at, y=1, p=score, shop="DE")
                own = time.thread_time() - own
                assert client.flush(60)
                runs.append((own, time.process_time() - whole))
            own, whole = np.min(runs, axis=0) / events
            yield f"`send` with four fields, {name}", own, 5e-6, "s"
            yield "the same, with the background thread's work", whole, 5e-6, "s"
        assert client.counters()["taken"] == 3 * events * len(scores)


def soaked(scratch):
    ours, recount, kills, resident = soak(scratch / "soak.state", 30, 1000, kills=6)
    rows = [
        (name, f"{ours[name]:,.0f}", f"{count:,}, {verdict(name, ours[name] == count)}")
        for name, count in recount.items()
    ]
    early, late = max(resident[3:8]), max(resident[-5:])
    met = verdict("flat memory", late <= 1.05 * early)
    rows.append(
        ("memory, days 25 to 29", shown(late, "B"), f"{shown(early, 'B')} on days 11 to 15, {met}")
    )
    title = (
        f"30 simulated days of a join, with 2,000 new groups a day, stray rows and {kills} kills"
    )
    table(title, ["what", "the monitor", "expected; counts are from pandas"], rows)


def main():
    with tempfile.TemporaryDirectory() as folder:
        header = ["events", "one sender", "four senders", "target"]
        table("Acknowledged events a second", header, throughput(Path(folder)))
        limits("The client's CPU time for an event", client_costs(Path(folder)))
        soaked(Path(folder))
