import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from streams import stream
from support import ROOT, binary, run_python

import streammetrics as sm


def test_events_from_many_threads_are_all_counted():
    y, scores = stream("typical float64", 40_000)
    m, interval = sm.BinaryMetrics(), sys.getswitchinterval()

    def work(start):
        for row in range(start, len(y), 4):
            m.update(int(y[row]), float(scores[row]))
            if row % 1001 == 0:
                m.roc_auc()

    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, range(4)))
    finally:
        sys.setswitchinterval(interval)
    assert m == binary(y, scores)


def test_the_number_of_threads_does_not_change_the_bytes(monkeypatch):
    y, scores = stream(rows=3_000_000)
    states = set()
    for threads in "1", "2", "7":
        monkeypatch.setenv("STREAMMETRICS_THREADS", threads)
        states.add(binary(y, scores).to_bytes())
    assert len(states) == 1


FORKING = """
import os, signal, threading
import streammetrics as sm
from streams import stream

y, scores = stream(rows=600_000)
m, is_done = sm.BinaryMetrics(), threading.Event()
m.update(y, scores)

def feed():
    while not is_done.is_set():
        m.update(y, scores)

threading.Thread(target=feed).start()
for _ in range(10):
    if not (child := os.fork()):
        signal.alarm(60)
        m.update(y, scores)
        os._exit(int(sm.from_bytes(m.to_bytes()).count % len(y) != 0))
    print(os.waitpid(child, 0)[1])
is_done.set()
"""


FORKING_AT_FIRST_USE = """
import os, signal, sys, threading, time
import numpy as np
import streammetrics as sm

def use():
    m = sm.Window(sm.Grouped(sm.BinaryMetrics()), size="1h")
    m.update(np.arange(99) % 2, np.arange(99) / 99, groups=np.arange(99) % 3)
    return sm.from_bytes(m.to_bytes()).total().total().confidence_interval("recall")

(thread := threading.Thread(target=use)).start()
children = []
for module in sys.argv[1:]:  # fork while each is being imported, and then during compilation
    while module not in sys.modules and thread.is_alive():
        time.sleep(0.0005)
    if not (child := os.fork()):
        signal.alarm(120)
        use()
        os._exit(0)
    children.append(child)
    time.sleep(0.2 * (module == "numba"))
print(*(os.waitpid(child, 0)[1] for child in children))
"""


@pytest.mark.heavy
@pytest.mark.posix
def test_a_child_forked_during_the_first_update_can_count(tmp_path):
    modules, cold = ["streammetrics._core", "numba", "numba"], {"NUMBA_CACHE_DIR": str(tmp_path)}
    statuses = run_python(FORKING_AT_FIRST_USE, *modules, timeout=240, env=os.environ | cold)
    assert statuses.split() == ["0"] * 3


@pytest.mark.posix
def test_a_child_forked_during_an_update_sees_whole_batches():
    assert run_python(FORKING, cwd=ROOT / "tests", timeout=300).split() == ["0"] * 10
