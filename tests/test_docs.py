import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, run_python

import streammetrics as sm

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return "".join(re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL))


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_python_snippets_run(page, tmp_path):
    run_python(blocks(page, "python"), cwd=tmp_path, env=os.environ | {"MPLBACKEND": "agg"})


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "console")], ids=lambda p: p.name)
def test_commands_run(page, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    for command in re.findall(r"^\$ (.*)", blocks(page, "console"), re.MULTILINE):
        subprocess.run(
            command, shell=True, cwd=tmp_path, env=os.environ | {"PATH": path}, check=True
        )


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


def test_the_reference_has_every_public_name():
    words = set(re.findall(r"\w+", (ROOT / "docs" / "api.md").read_text()))
    classes = [
        getattr(sm, name)
        for name in sm.__all__
        if name.endswith(("Metrics", "Grouped", "Window", "Join"))
    ]
    methods = {name for kind in classes for name in dir(kind) if not name.startswith("_")}
    assert (methods | set(sm.__all__)) - words == set()
