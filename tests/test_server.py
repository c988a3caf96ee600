"""`monitor --listen` over HTTP."""

import base64
import gzip
import http.client
import os
import random
import shutil
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest
from command_line import COLUMNS
from monitors import JSON_LINES, Listening, ask, json_lines, post, soak
from starlette.exceptions import HTTPException
from starlette.requests import Request
from support import eventually, samples

import streammetrics as sm
from streammetrics._files.recovery import load_whole
from streammetrics._service.access import Access
from streammetrics._service.server import MAX_BODY_BYTES, MAX_LINES

ROWS = [{"y": at % 2, "p": 0.75} for at in range(10)]
TOKEN = "open sesame"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
SCRAPER = {"X-Prometheus-Scrape-Timeout-Seconds": "10", "Accept-Encoding": "gzip"}


@pytest.fixture(scope="module")
def monitor(tmp_path_factory):
    options = "--window 1d --allow-host Metrics.Example.com"
    with Listening(tmp_path_factory.mktemp("open") / "state", options) as running:
        yield running


def rows(monitor, headers=None):
    return samples(ask(monitor.port, "/metrics", None, headers).body.decode())[
        "streammetrics_rows",
    ]


def promise(port, length):
    """A connection that has announced a body, and not sent it."""
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    connection.request("POST", "/events", headers=JSON_LINES | {"Content-Length": str(length)})
    return closing(connection)


def test_the_reply_names_each_refused_line_and_a_retry_gets_it_again(monitor):
    before = rows(monitor)
    events = [*ROWS * 3, "", "{", {"y": "\ud800", "p": 0.5}, {"y": 1}, "x" * (2**20 + 1), ROWS[0]]
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda _: post(monitor.port, events, "k").json(), range(4)))
    assert sorted(reply.pop("repeat") for reply in replies) == [False, True, True, True]
    assert replies == replies[:1] * 4
    assert (replies[0]["taken"], replies[0]["refused"], rows(monitor) - before) == (31, 4, 31)
    assert [error["line"] for error in replies[0]["errors"]] == [32, 33, 34, 35]
    assert post(monitor.port, ROWS, "k").status == 422


def test_bodies_may_be_empty_chunked_or_compressed(monitor):
    assert post(monitor.port, b"").json()["taken"] == 0
    body = json_lines(ROWS)
    chunks = iter([body[:7], body[7:-1]])
    assert ask(monitor.port, "/events", chunks, JSON_LINES).json()["taken"] == 10
    packed = gzip.compress(body) * 2
    assert post(monitor.port, packed, **{"Content-Encoding": "gzip"}).json()["taken"] == 20


@pytest.mark.parametrize(
    ("body", "headers", "status"),
    [
        (None, {"Origin": "https://shop.example"}, 403),
        (None, {"Origin": "null"}, 403),
        (None, {"Origin": "http://localhost:1", "Host": "localhost:1"}, 403),
        (None, {"Host": "rebound.example"}, 403),
        (None, {"Content-Type": "text/plain; application/json"}, 415),
        (None, {"Content-Type": "application/x-www-form-urlencoded"}, 415),
        (None, {"Content-Encoding": "br"}, 415),
        (None, {"Content-Encoding": "gzip"}, 400),
        (None, {"Idempotency-Key": "k" * 256}, 400),
        (lambda: b" " * (MAX_BODY_BYTES + 1), {"Connection": "close"}, 413),
        (lambda: iter([b" " * MAX_BODY_BYTES, b" "]), {}, 413),
        (lambda: gzip.compress(b" " * (MAX_BODY_BYTES + 1), 1), {"Content-Encoding": "gzip"}, 413),
        (lambda: b"{}\n" * (MAX_LINES + 1), {}, 413),
    ],
)
def test_a_post_that_is_refused_counts_nothing(monitor, body, headers, status):
    before = rows(monitor)
    reply = ask(monitor.port, "/events", body() if body else json_lines(ROWS), JSON_LINES | headers)
    assert (reply.status, list(reply.json()), rows(monitor)) == (status, ["error"], before)


def test_a_huge_body_is_refused_before_it_is_sent_and_a_full_queue_gives_503(monitor):
    with promise(monitor.port, 10**12) as connection:
        assert connection.getresponse().status == 413
    with ExitStack() as senders:
        for _ in range(40):
            if (reply := post(monitor.port, b" " * MAX_BODY_BYTES)).status != 200:
                break
            connection = senders.enter_context(promise(monitor.port, MAX_BODY_BYTES))
            connection.send(b" " * (MAX_BODY_BYTES - 1))
        assert (reply.status, reply.headers["Retry-After"]) == (503, "1")
    eventually(lambda: post(monitor.port, b" " * MAX_BODY_BYTES).status == 200)
    assert "Traceback" not in monitor.said


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        *(({"Host": name}, 200) for name in ("localhost:9", "[::1]:9", "10.0.0.7", "monitor:9")),
        *(({"Host": name}, 200) for name in ("host.docker.internal", "metrics.example.com:443")),
        *(({"Host": name}, 403) for name in ("localhost.example", "127.0.0.1.example:9", "[")),
        ({"Host": "any.example", **SCRAPER}, 200),
        ({"Host": "any.example", **SCRAPER, "Accept-Encoding": "gzip, deflate"}, 403),
        ({"Origin": "http://localhost:3000"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "script"}, 403),
        ({"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "iframe"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 200),
    ],
)
def test_who_may_read(monitor, headers, status):
    reply = ask(monitor.port, "/metrics", None, headers)
    assert (reply.status, reply.headers["Access-Control-Allow-Origin"]) == (status, None)


def test_scrapes_may_be_compressed_openmetrics(monitor):
    accepted = {"Accept": "application/openmetrics-text; version=1.0.0", "Accept-Encoding": "gzip"}
    text = gzip.decompress(ask(monitor.port, "/metrics", None, accepted).body)
    assert text.endswith(b"# EOF\n")


@pytest.mark.heavy
def test_a_token_guards_every_path_but_the_health_check(tmp_path):
    basic = {"Authorization": f"Basic {base64.b64encode(f'me:{TOKEN}'.encode()).decode()}"}
    with Listening(tmp_path / "state", STREAMMETRICS_TOKEN=f"{TOKEN}\n") as guarded:
        assert ask(guarded.port, "/healthz").status == 200
        for wrong in "", "Bearer open", "Bearer é", "Basic !", "Basic é", TOKEN:
            headers = {"Authorization": wrong}
            for path in "/", "/metrics", "/other", "/healthz/../metrics":
                assert ask(guarded.port, path, None, headers).status == 401
            assert post(guarded.port, ROWS, **headers).status == 401
        assert post(guarded.port, ROWS, Origin="https://shop.example", **basic).status == 403
        assert post(guarded.port, ROWS, Host="any.example", **BEARER).status == 200
        with sm.Client(guarded.url, token=TOKEN) as client:
            client.send(ROWS[0])
        assert rows(guarded, basic) == 11
    assert TOKEN not in guarded.said


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "name.example"])
def test_another_address_needs_a_token(run, monkeypatch, host):
    monkeypatch.setenv("STREAMMETRICS_TOKEN", " ")
    words = [*f"monitor {COLUMNS} --state s --port 0 --host".split(), host]
    assert "STREAMMETRICS_TOKEN, or pass --no-token" in run(words, fails=True)


def test_the_token_can_be_waived_but_pages_are_still_refused(monkeypatch):
    monkeypatch.setenv("STREAMMETRICS_TOKEN", TOKEN)
    access, scope = Access.of("0.0.0.0", [], True), {"type": "http", "method": "GET", "path": "/"}
    access.check(Request(scope | {"headers": [(b"host", b"10.0.0.7")]}))
    with pytest.raises(HTTPException, match="--allow-host"):
        access.check(Request(scope | {"headers": [(b"host", b"rebound.example")]}))


def test_a_port_in_use_is_refused_before_the_state_is_touched(run):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        line = f"monitor {COLUMNS} --state s --port {taken.getsockname()[1]}"
        assert "cannot serve on port" in run(line, fails=True)
    assert not os.listdir()


@pytest.mark.heavy
@pytest.mark.linux
def test_a_disk_that_fills_gives_503_until_there_is_room(tmp_path):
    import resource

    with Listening(tmp_path / "state", "--save-every 0.1") as monitor:
        assert post(monitor.port, ROWS).status == 200
        _, unlimited = resource.prlimit(monitor.process.pid, resource.RLIMIT_FSIZE)
        rows(monitor)  # Kernels are cached on the disk too.
        resource.prlimit(monitor.process.pid, resource.RLIMIT_FSIZE, (200_000, unlimited))
        # Saves may keep making room for the small posts, but the large one can never fit.
        bodies = [ROWS * 100] * 15 + [ROWS * 5000] + [ROWS * 100] * 15
        statuses = [post(monitor.port, body, str(at)).status for at, body in enumerate(bodies)]
        assert set(statuses) == {200, 503}
        taken = 10 + sum(len(bodies[at]) for at, status in enumerate(statuses) if status == 200)
        assert rows(monitor) == load_whole(monitor.state)[0].count == taken
        resource.prlimit(monitor.process.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
        replies = [post(monitor.port, body, str(at)) for at, body in enumerate(bodies)]
        assert [reply.json()["repeat"] for reply in replies] == [s == 200 for s in statuses]
        monitor.kill()
    assert load_whole(monitor.state)[0].count == 80_010


@pytest.mark.heavy
def test_clients_count_each_event_once_through_kills_and_stops(tmp_path):
    rng, is_over = random.Random(0), threading.Event()

    def send(client):
        while not is_over.wait(0.005):
            for row in ROWS:
                client.send(row)
        assert client.flush(120)
        return client.counters()

    with Listening(tmp_path / "state", "--save-every 0.1") as monitor, ExitStack() as stack:
        pool = stack.enter_context(ThreadPoolExecutor(3))
        clients = [sm.Client(monitor.url, interval=0.005, max_pending=10**6) for _ in range(3)]
        counters = pool.map(send, map(stack.enter_context, clients))
        stack.callback(is_over.set)
        for turn in range(10):
            assert all(client.flush(120) for client in clients)
            time.sleep(rng.uniform(0, 0.3))
            taken = sum(client.counters()["taken"] for client in clients)
            assert load_whole(monitor.state)[0].count >= taken
            monitor.kill() if turn % 4 else monitor.stop()
            monitor.start()
        is_over.set()
        counters = list(counters)
    assert {found["dropped"] + found["refused"] for found in counters} == {0}
    assert sm.load(monitor.state).count == sum(found["taken"] for found in counters)


@pytest.mark.heavy
def test_a_short_soak_agrees_with_pandas(tmp_path):
    soaked = soak(tmp_path / "state", days=5, rows_an_hour=200, kills=4)
    assert (soaked.ours, soaked.kills) == (soaked.recount, 4)


NO_OTHER_NAMES = "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
ATTEMPTS = """async (monitor) => {
  const body = '{"y": 1, "p": 0.5}', json = {"Content-Type": "application/x-ndjson"};
  const scraper = {"X-Prometheus-Scrape-Timeout-Seconds": "10", "Accept-Encoding": "gzip"};
  const attempts = [
    ["/metrics", {}], ["/", {}], ["/metrics", {headers: scraper}],
    ["/events", {method: "POST", body, headers: json}],
    ["/events", {method: "POST", body, mode: "no-cors"}],
    ["/events", {method: "POST", body: new Blob([body]), mode: "no-cors"}],
  ];
  const tried = attempts.map(([path, how]) => fetch(monitor + path, how));
  return Promise.all(tried.map(reply => reply.then(r => r.ok, () => false)));
}"""


@pytest.mark.heavy
def test_a_browser_shows_the_page_to_a_person_and_nothing_to_another_site(monitor, tmp_path):
    from playwright.sync_api import sync_playwright

    guarded, before = Listening(tmp_path / "state", STREAMMETRICS_TOKEN=TOKEN), rows(monitor)
    with guarded, sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"),
            chromium_sandbox=os.geteuid() != 0,
            args=[f"--host-resolver-rules=MAP rebound.test 127.0.0.1, {NO_OTHER_NAMES}"],
        )
        context = browser.new_context(http_credentials={"username": "", "password": TOKEN})
        page = context.new_page()
        assert page.goto(monitor.url).ok
        assert page.goto(guarded.url).ok
        # This stands for a site's page, whose name has come to mean the monitor's address.
        site = f"http://rebound.test:{monitor.port}"
        assert page.goto(f"{site}/healthz").ok
        assert page.evaluate("fetch('/healthz').then(reply => reply.ok)")
        for target in site, monitor.url, guarded.url:
            assert page.evaluate(ATTEMPTS, target) == [False] * 6
        assert (rows(monitor), rows(guarded, BEARER)) == (before, 0)
