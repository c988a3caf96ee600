import datetime as dt
import enum
import json
import subprocess
import sys
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from support import eventually

import streammetrics as sm


class Handler(BaseHTTPRequestHandler):
    """Stands for a monitor. It gives the statuses in `script` first, and None is no answer."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.requests.append((self.path, self.headers, body))
        self.server.is_awake.wait()
        if status := self.server.script.pop(0) if self.server.script else 200:
            events = list(map(json.loads, body.splitlines())) if status == 200 else []
            self.server.events += events
            errors = [{"line": 1, "reason": "it is bad"} for event in events if "bad" in event]
            reply = {"taken": len(events) - len(errors), "refused": len(errors), "errors": errors}
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as stub:
        stub.requests, stub.events, stub.script, stub.is_awake = [], [], [], threading.Event()
        stub.url = f"http://127.0.0.1:{stub.server_port}"
        stub.is_awake.set()
        threading.Thread(target=stub.serve_forever, args=[0.01]).start()
        yield stub
        stub.is_awake.set()
        stub.shutdown()


def counters(taken=0, refused=0, dropped=0, pending=0):
    return {"taken": taken, "refused": refused, "dropped": dropped, "pending": pending}


def test_threads_share_batches_and_each_event_arrives_once_in_order(server):
    def send(sender):
        for at in range(2500):
            client.send({"sender": sender}, at=at)

    with sm.Client(server.url, interval=60, exit_timeout=60) as client:
        threads = [threading.Thread(target=send, args=[sender]) for sender in range(4)]
        for step in "start", "join":
            for thread in threads:
                getattr(thread, step)()
    for sender in range(4):
        assert [e["at"] for e in server.events if e["sender"] == sender] == list(range(2500))
    assert client.counters() == counters(taken=10_000)
    assert (
        len({headers["Idempotency-Key"] for _, headers, _ in server.requests})
        == len(server.requests)
        < 25
    )


def test_a_lone_event_goes_without_a_flush_and_a_refusal_is_logged(server, caplog):
    with sm.Client(f"{server.url}/fraud/", interval=0.01) as client:
        client.send(bad=1)
        eventually(lambda: client.counters() == counters(refused=1))
    assert server.requests[0][0] == "/fraud/events"
    assert "it is bad" in caplog.text


def test_a_retry_repeats_key_and_body_and_goes_by_no_proxy_or_redirect(server, monkeypatch, caplog):
    for name in "http_proxy", "HTTP_PROXY", "ALL_PROXY":
        monkeypatch.setenv(name, server.url)  # A proxy would be asked for the whole URL.
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("STREAMMETRICS_TOKEN", "sesame")
    server.script += None, 503, 307, 401
    with sm.Client(server.url, exit_timeout=60) as client:
        client.send(y=1)
    sent = [
        (path, h["Idempotency-Key"], h["Authorization"], body) for path, h, body in server.requests
    ]
    assert sent == [("/events", sent[0][1], "Bearer sesame", b'{"y":1}')] * 5
    assert client.counters() == counters(taken=1)
    assert "sesame" not in caplog.text + repr(client)


def test_a_batch_that_can_never_be_taken_does_not_hold_up_the_next(server):
    server.script.append(413)
    with sm.Client(server.url, exit_timeout=60) as client:
        client.send(at=1)
        assert client.flush()
        client.send(at=2)
    assert (server.events, client.counters()) == ([{"at": 2}], counters(taken=1, dropped=1))


@pytest.mark.parametrize("wakes", [True, False])
def test_a_monitor_that_hangs_costs_counted_events_and_no_waiting(server, wakes, caplog):
    server.is_awake.clear()
    with sm.Client(server.url, max_pending=100, exit_timeout=0.01) as client:
        for at in range(1000):
            client.send(at=at)
        assert not client.flush()
        assert client.counters() == counters(dropped=900, pending=100)
        assert caplog.text.count("buffer is full") == 1
        if wakes:
            server.is_awake.set()
            assert client.flush(60)
    assert client.counters() == (counters(100, 0, 900) if wakes else counters(dropped=1000))


@pytest.mark.heavy
def test_values_are_copied_as_plain_json(server):
    import pandas as pd
    import pyarrow as pa
    import torch

    reused, scores, moment = torch.tensor([0.25, 0.5]), [np.float32(0.5)], "2026-03-04T10:00:00"
    cases = [
        (np.float32(0.25), 0.25),
        (np.int64(2**60 + 1), 2**60 + 1),
        (np.True_, True),
        (np.str_("é"), "é"),
        (np.array([[0.25]]), 0.25),
        (np.array([0.25, 0.75]), [0.25, 0.75]),
        (reused[0], 0.25),
        (torch.tensor([0.5], dtype=torch.bfloat16, requires_grad=True), 0.5),
        ({"p": scores}, {"p": [0.5]}),
        (dt.datetime.fromisoformat(moment), moment),
        (np.datetime64(moment, "ns"), f"{moment}.000000000"),
        *[(missing, None) for missing in (pd.NA, pd.NaT, np.datetime64("NaT"), pa.scalar(None))],
        (uuid.UUID(int=0), "00000000-0000-0000-0000-000000000000"),
        (enum.IntEnum("Label", "FRAUD").FRAUD, 1),
        (type("Score", (float,), {"__str__": lambda _: "a score"})(0.5), 0.5),
    ]
    with sm.Client(server.url, interval=60, exit_timeout=60) as client:
        for value, _ in cases:
            client.send(value=value)
        reused[0], scores[0] = 9, 9
    assert [event["value"] for event in server.events] == [expected for _, expected in cases]


def test_an_event_that_cannot_be_sent_costs_only_itself(server):
    (circle := []).append(circle)
    bad = [7, {"a": circle}, {"a": b"\xff"}, {(1, 2): 3}, {"a": "x" * 2**20}, {"a": 10**5000}]
    with sm.Client(server.url, interval=60, exit_timeout=60) as client:
        for event in *bad, *[{"a": "x" * 900_000}] * 10:
            client.send(event)
    assert client.counters() == counters(taken=10, dropped=len(bad))
    assert max(len(body) for *_, body in server.requests) < 8 << 20


@pytest.mark.parametrize("url", ["127.0.0.1:9", "ftp://127.0.0.1", "http://me:pw@127.0.0.1"])
def test_a_wrong_address_is_refused_at_once(url):
    with pytest.raises(ValueError, match="url must be like"):
        sm.Client(url)


FORKS = """
import multiprocessing, os, sys
import streammetrics as sm

client = sm.Client(sys.argv[1], interval=60, exit_timeout=60)
assert not {"numpy", "numba"} & set(sys.modules)
client.send(by="parent")
if not (child := os.fork()):
    client.send(by="fork")
    sys.exit()
os.waitpid(child, 0)
worker = multiprocessing.get_context("fork").Process(target=client.send, args=[{"by": "worker"}])
worker.start()
worker.join()
sm.Client(sys.argv[1], interval=60, exit_timeout=60).send(by="forgotten")
"""


@pytest.mark.posix
def test_each_process_sends_its_own_events_once_as_it_exits(server):
    subprocess.run([sys.executable, "-c", FORKS, server.url], check=True, timeout=120)
    assert sorted(event["by"] for event in server.events) == [
        "forgotten",
        "fork",
        "parent",
        "worker",
    ]
