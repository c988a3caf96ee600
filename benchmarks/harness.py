"""Time things, judge them against targets, and print Markdown tables."""

import contextlib
import gc
import importlib.util
import os
import subprocess
import sys
import tempfile
import textwrap
import time
import tracemalloc
from typing import NamedTuple

missed, printed = [], []


def _compilations():
    if not importlib.util.find_spec("numba"):  # in the environment of the isolated peers
        return contextlib.nullcontext()
    from numba.core import event  # not before `--avx2` has taken effect

    return event.install_recorder("numba:compile")


def seconds(run, repeats=5, budget=2.5):
    """The best of a few runs that compiled no kernel. A slow job is timed once."""
    times = []
    while len(times) <= repeats and sum(times) < budget:
        gc.collect()
        with _compilations() as compiled:
            started = time.perf_counter()
            run()
            taken = time.perf_counter() - started
        if not (compiled and compiled.buffer):
            times.append(taken)
    return min(times)


def memory(make):
    """The bytes that the result of `make` holds, and the most held while making it."""
    gc.collect()
    tracemalloc.start()
    result = make()
    gc.collect()
    held, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    del result
    return held, peak


class Process(NamedTuple):
    seconds: float
    peak_bytes: int
    output: str


def process(command, repeats=3, stdin=os.devnull, **options):
    """The fastest of a few whole processes."""
    # An installed package has its bytecode, so the first run may write ours.
    runs, options["env"] = [], options.get("env", os.environ) | {"PYTHONDONTWRITEBYTECODE": ""}
    for _ in range(repeats):
        with open(stdin, "rb") as source, tempfile.NamedTemporaryFile("r") as peak:
            # A child inherits its parent's peak memory, so a small process starts it.
            launcher = (
                "import resource, subprocess, sys, time; t = time.perf_counter(); "
                "subprocess.run(sys.argv[2:], check=True); t = time.perf_counter() - t; "
                "kb = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss; "
                "print(t, kb, file=open(sys.argv[1], 'w'))"
            )
            arguments = [sys.executable, "-c", launcher, peak.name, *map(str, command)]
            done = subprocess.run(
                arguments, stdin=source, capture_output=True, text=True, **options
            )
            if done.returncode:
                raise RuntimeError(done.stderr)
            elapsed, kilobytes = peak.read().split()
        runs.append(Process(float(elapsed), 1024 * int(kilobytes), done.stdout))
    return min(runs)


def shown(value, unit):
    scales = {
        "s": {"ns": 1e-9, "µs": 1e-6, "ms": 1e-3, "s": 1},
        "B": {"B": 1, "kB": 1e3, "MB": 1e6, "GB": 1e9},
    }
    fitting = [(name, size) for name, size in scales.get(unit, {unit: 1}).items()]
    name, size = next(((n, s) for n, s in reversed(fitting) if value >= s), fitting[0])
    value /= size
    digits = f"{value:,.0f}" if value >= 10 else f"{value:.2g}"
    return f"{digits} {name}".strip()


def verdict(case, is_met):
    if not is_met:
        missed.append(case)
    return "met" if is_met else "**missed**"


def say(text):
    """Print a part of the figures page."""
    print(text, flush=True)
    printed.append(text)


def paragraph(text):
    say("\n" + textwrap.fill(" ".join(text.split()), 100, break_on_hyphens=False))


def table(title, header, rows):
    say(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        say(f"| {' | '.join(map(str, row))} |")


def races(title, rows):
    """Each row is a case, our seconds, the peers' seconds by name, and the least ratio wanted."""

    def cells(case, ours, peers, wanted):
        name = min(peers, key=peers.get)
        ratio = peers[name] / ours
        target = f"{shown(wanted, '')}x, {verdict(case, ratio >= wanted)}"
        return (
            case,
            shown(ours, "s"),
            f"{name}: {shown(peers[name], 's')}",
            f"{shown(ratio, '')}x",
            target,
        )

    table(title, ["case", "ours", "fastest peer", "ratio", "target"], (cells(*row) for row in rows))


def limits(title, rows):
    """Each row is a case, what was measured, the most allowed, and their unit."""
    cells = (
        (case, shown(value, unit), f"{shown(limit, unit)}, {verdict(case, value <= limit)}")
        for case, value, limit, unit in rows
    )
    table(title, ["case", "measured", "at most"], cells)


def batches(size, *columns):
    return [
        tuple(column[at : at + size] for column in columns)
        for at in range(0, len(columns[0]), size)
    ]


def fed(model, given):
    for batch in given:
        model.update(*batch)
    return model
