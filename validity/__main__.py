"""Run the validity suite.

The exit status is 1 if a method misses more often than delta allows, if its mutant with no margin
or one of the wrong methods goes uncaught, or if a cell of the table of supported claims, a metric
or a method has no check. A mutant's
column says on how many of the method's laws it is caught by that law alone.
"""

import argparse
import sys
from collections.abc import Iterable
from itertools import groupby

from joblib import Parallel, delayed

from validity import suite
from validity.checks import Check, Outcome
from validity.limits import VARIANTS
from validity.patches import PATCHES, patched
from validity.verdicts import HEADINGS, Verdict, verdicts


def _run(check: Check, options: argparse.Namespace) -> list[Outcome]:
    with patched(options.patch):
        return check.run(options.effort, options.seed)


def _table(modules: Iterable[str], options: argparse.Namespace, columns: int) -> list[Verdict]:
    """Print each method's row as soon as it is known."""
    subjects = suite.by_subject(modules)
    checks = [check for name in subjects if options.only in name for check in subjects[name]]
    if not checks:
        return []
    print(f"| {' | '.join(HEADINGS[:columns])} |\n{'|---' * columns}|")
    results = Parallel(options.jobs, return_as="generator")(
        delayed(_run)(check, options) for check in checks
    )
    found = []
    for _, own in groupby(zip(checks, results, strict=True), lambda pair: pair[0].subject):
        for verdict in verdicts(own):
            print(f"| {' | '.join(verdict.row()[:columns])} |", flush=True)
            found.append(verdict)
    print()
    return found


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m validity", description=__doc__)
    parser.add_argument("--effort", type=int, default=15, help="multiplies the runs (default 15)")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=-1, help="processes (default: one a core)")
    parser.add_argument("--only", default="", help="run the subjects that contain this text")
    parser.add_argument(
        "--patch", choices=PATCHES, help="replace every bound; then every method must fail"
    )
    options = parser.parse_args()
    if options.effort < 1:
        parser.error("--effort must be 1 or more")
    if not any(options.only in name for name in suite.by_subject([*suite.MODULES, "broken"])):
        parser.error(f"no subject contains {options.only!r}")
    return options


def main() -> int:
    options = _options()
    found = _table(suite.MODULES, options, len(HEADINGS))
    print(f"{sum(one.holds for one in found)} of {len(found)} methods hold.")
    if options.patch:
        return int(any(one.holds for one in found))
    for index, mutant in enumerate(VARIANTS[1:], 1):
        print(f"{mutant.capitalize()} is caught for {sum(one.failing[index] for one in found)}.")
    print()
    wrong = _table(["broken"], options, HEADINGS.index("verdict") + 1)
    print(f"{sum(not one.holds for one in wrong)} of {len(wrong)} wrong methods are caught.")
    faults = [
        *(f"{one.method}: misses too often." for one in found if not one.holds),
        *(f"{one.method}: no margin goes uncaught." for one in found if not one.has_power),
        *(f"{one.method}: is wrong, and goes uncaught." for one in wrong if one.holds),
        *(f"{name}: has no check." for name in suite.uncovered(suite.by_subject())),
    ]
    for fault in faults:
        print(f"Fault: {fault}")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
