import json
import os
import sys

import matplotlib
import pytest
from hypothesis import HealthCheck, settings

from streammetrics import cli

matplotlib.use("agg")
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile(
    "long", settings.get_profile("seeded"), derandomize=False, max_examples=1500
)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    for mark, is_here in ("posix", os.name == "posix"), ("linux", sys.platform == "linux"):
        if item.get_closest_marker(mark) and not is_here:
            pytest.skip(f"this needs a {mark} system")


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command in a scratch folder with the given files, and return its output or error."""
    monkeypatch.chdir(tmp_path)

    def command(line, files=None, fails=False):
        for name, content in (files or {}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        words = line.split() if isinstance(line, str) else line
        monkeypatch.setattr(sys, "argv", ["streammetrics", *words])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        assert bool(stop.value.code) == fails, stop.value.code
        output = capsys.readouterr().out
        return stop.value.code if fails else json.loads(output) if "--json" in line else output

    return command
