"""Run the Python of a page in order, and check the results that its `pycon` blocks show."""

import doctest
import re
import sys
from pathlib import Path

FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def blocks(page, *languages):
    """Each fenced block's language, text and line number."""
    text = page.read_text(encoding="utf-8")
    for found in re.finditer(rf"```({'|'.join(languages)})\n(.*?)```", text, re.DOTALL):
        yield *found.groups(), text.count("\n", 0, found.start(2))


def main():
    page = Path(sys.argv[1])
    # The page is the main module, as in a user's script, so that its classes can be pickled.
    names, runner = vars(sys.modules["__main__"]), doctest.DocTestRunner(optionflags=FLAGS)
    for language, code, line in blocks(page, "python", "pycon"):
        if language == "python":
            exec(compile("\n" * line + code, str(page), "exec"), names)
            continue
        session = doctest.DocTestParser().get_doctest(code, {}, page.name, str(page), line)
        session.globs = names
        runner.run(session, out=sys.stderr.write, clear_globs=False)
    sys.exit(runner.failures > 0)
