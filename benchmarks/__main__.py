"""Run the named suites, or all, with nothing else busy: `python -m benchmarks binary files`."""

import argparse
import importlib
import os
import pkgutil
import sys
import warnings
from pathlib import Path

from . import harness

FIRST = ["binary", "accuracy", "interfaces", "classes", "groups"]
AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx2,+fma,+bmi,+bmi2,+lzcnt,+popcnt,+f16c,+movbe",
}


def all_suites():
    """Every module here is a suite, but for those that the suites share."""
    names = {module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])}
    return FIRST + sorted(names - {*FIRST, "__main__", "harness", "isolated", "peers"})


def require_avx2():
    """Refuse to go on if Numba still writes an instruction of AVX-512."""
    import numba
    import numpy as np

    probe = numba.njit(lambda keys: np.maximum(keys >> 3, 7))
    probe(np.arange(64))
    assembly = probe.inspect_asm(probe.signatures[0])
    if "ymm" not in assembly or any(name in assembly for name in ("zmm", "%k1", "vpsraq")):
        sys.exit("Numba is not held to AVX2")


def write_section(section):
    """Replace the section of the figures page that has this heading, or add it at the end."""
    page = Path(__file__).parent.parent / "docs" / "figures.md"
    parts = [*page.read_text(encoding="utf-8").split("\n## "), section.removeprefix("\n## ") + "\n"]
    by_heading = {part.partition("\n")[0]: part for part in parts}
    page.write_text("\n## ".join(by_heading.values()), encoding="utf-8")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", help=", ".join(all_suites()))
    parser.add_argument("--avx2", action="store_true", help="hold Numba, but no peer, to AVX2")
    parser.add_argument("--write", action="store_true", help="put the results on the figures page")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(all_suites()):
        parser.error(f"there is no suite {min(unknown)}")
    warnings.simplefilter("ignore")
    if arguments.avx2:  # before anything imports Numba
        os.environ.update(AVX2)
        require_avx2()
    for suite in arguments.suites or all_suites():
        title, switch = (", held to AVX2", "--avx2 ") if arguments.avx2 else ("", "")
        harness.printed.clear()
        harness.say(f'\n## {suite.capitalize()}{title}\n\n`make bench SUITES="{switch}{suite}"`')
        module = importlib.import_module(f"benchmarks.{suite}")
        harness.paragraph(module.__doc__)
        module.main()
        if arguments.write:
            write_section("\n".join(harness.printed))
    if harness.missed:
        sys.exit(f"\nMissed: {'; '.join(harness.missed)}")


if __name__ == "__main__":
    main()
