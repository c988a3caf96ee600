import doctest
import inspect
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Literal, NoReturn, get_origin

import pytest
from snippets import FLAGS, blocks
from support import ROOT, run_python

import streammetrics as sm

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]


def pages_with(*languages):
    """A page whose snippets need a large library or a server says so in a comment."""
    return [
        pytest.param(
            page,
            id=page.name,
            marks=[pytest.mark.heavy] * ("<!-- heavy -->" in page.read_text(encoding="utf-8")),
        )
        for page in PAGES
        if any(blocks(page, *languages))
    ]


@pytest.mark.parametrize("page", pages_with("python", "pycon"))
def test_python_snippets_give_what_they_show(page, tmp_path):
    code = f"import sys; sys.path.append({str(ROOT / 'tests')!r}); __import__('snippets').main()"
    run_python(code, page, cwd=tmp_path, env=os.environ | {"MPLBACKEND": "agg"})


@pytest.mark.parametrize("page", pages_with("console"))
@pytest.mark.posix
def test_commands_print_what_they_show(page, tmp_path):
    """Lines under a command are its output, where `...` stands for anything."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    text = "".join(code for _, code, _ in blocks(page, "console"))
    for step in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
        command, shown = re.split(r"(?<!\\)\n", step, maxsplit=1)
        done = subprocess.run(
            command,
            shell=True,
            cwd=tmp_path,
            env=os.environ | {"PATH": path, "COLUMNS": "100"},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        is_as_shown = doctest.OutputChecker().check_output(shown, done.stdout, FLAGS)
        assert is_as_shown or not shown.strip(), done.stdout


def test_a_wrong_result_on_a_page_fails(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```python\nx = 1\n```\n```pycon\n>>> x + 1\n3\n```\n")
    with pytest.raises(AssertionError, match="Expected"):
        test_python_snippets_give_what_they_show(page, tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        if name.startswith("https://"):
            continue
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


def own_members(kind):
    """The public names that we define on a class, or on its bases."""
    ours = [base for base in kind.__mro__ if base.__module__.startswith("streammetrics")]
    return sorted({name for base in ours for name in vars(base) if not name.startswith("_")})


def names_in_code(text):
    return set(re.findall(r"\w+", " ".join(re.findall(r"`([^`]+)`", text))))


CLASSES = [
    name
    for name in sm.__all__
    if inspect.isclass(kind := getattr(sm, name)) and hasattr(kind, "to_bytes")
]


def test_the_reference_has_every_public_name():
    assert set(sm.__all__) - names_in_code((ROOT / "docs" / "api.md").read_text()) == set()


@pytest.mark.parametrize("name", CLASSES)
def test_the_reference_lists_each_member_under_its_own_class(name):
    sections = re.split(r"^## ", (ROOT / "docs" / "api.md").read_text(), flags=re.MULTILINE)

    def listed(heading):
        found = [s for s in sections if heading in names_in_code(s.partition("\n")[0])]
        assert found, f"no heading names {heading}"
        return names_in_code("".join(found))

    shared = listed("Accumulator") & {*own_members(sm.Accumulator)}
    assert set(own_members(getattr(sm, name))) - listed(name) - shared == set()


def public_callables():
    """Each public name, and each member where it is documented: an override needs no new text."""
    for name in sm.__all__:
        if get_origin(found := getattr(sm, name)) is Literal:  # It cannot have a docstring.
            continue
        yield name, found
        members = own_members(found) if inspect.isclass(found) else ()
        for member in ("read", "weights", "row", "take") if name == "Batch" else members:
            versions = [vars(base)[member] for base in found.__mro__ if member in vars(base)]
            versions = [getattr(version, "__func__", version) for version in versions]
            if inspect.isfunction(versions[0]) or isinstance(versions[0], property):
                yield f"{name}.{member}", next((v for v in versions if v.__doc__), versions[0])


def test_every_public_name_has_its_arguments_its_result_and_an_example():
    lacking = []
    for name, value in public_callables():
        text = inspect.getdoc(value) or ""
        wanted = [">>>"]
        if inspect.isfunction(value) or name in CLASSES:
            signature = inspect.signature(value)
            wanted += [
                f"{parameter}:"
                for parameter in signature.parameters
                if parameter not in ("self", "cls")
            ]
            is_void = signature.return_annotation in (None, NoReturn)
            has_result = inspect.isfunction(value) and not is_void
            wanted += ["Returns:"] * has_result
        lacking += [f"{name}: {part}" for part in wanted if part not in text]
    assert lacking == []
