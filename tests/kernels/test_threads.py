import _thread
import threading

import pytest

from streammetrics._kernels.threads import in_parts

ROWS = 1 << 20


@pytest.fixture(autouse=True)
def _four_threads(monkeypatch):
    monkeypatch.setenv("STREAMMETRICS_THREADS", "4")


def test_parts_run_side_by_side_and_come_back_in_order():
    all_at_work = threading.Barrier(4, timeout=60)

    def work(part):
        all_at_work.wait()
        return part.start, part.stop, len(in_parts(str, ROWS))

    assert in_parts(work, ROWS) == [(n << 18, (n + 1) << 18, 1) for n in range(4)]


def refuse(*_):
    raise RuntimeError("can't start new thread")


@pytest.mark.parametrize("start", [lambda *_: None, refuse], ids=["never runs", "refused"])
def test_the_caller_does_the_parts_that_no_thread_has_begun(start, monkeypatch):
    monkeypatch.setattr(_thread, "start_new_thread", start)
    assert in_parts(lambda _: threading.get_ident(), ROWS) == [threading.get_ident()] * 4


@pytest.mark.parametrize("error", [IndexError, KeyboardInterrupt])
def test_an_error_in_any_part_reaches_the_caller(error):
    def work(part):
        if part.stop == ROWS:
            raise error

    with pytest.raises(error):
        in_parts(work, ROWS)
    assert len(in_parts(str, ROWS)) == 4
