"""The commands that take a stored result: `verify`, `report` and `monitor`."""

import json
import sys
from pathlib import Path

from pacbayes._cli.options import AsJson, argument, flag, with_spec
from pacbayes._cli.output import Verdict, emit, note, say
from pacbayes._data.spec import GATE, SAMPLE, Spec
from pacbayes._errors import InputError
from pacbayes._files import REPORT_FILE, is_own_page, write_files
from pacbayes._terminal import printable

_RESULT = argument("CERTIFICATE", "A certificate.json, or its folder.")


def verify(
    path: Path = _RESULT,
    data: list[str] | None = flag(
        "--data FILE",
        "The data, to check their hash and to compute the result again. Repeat it, or give a "
        "pattern or a folder, for several files.",
    ),
    model_file: Path | None = flag("--model-file FILE", "The model, to check its hash."),
    as_json: AsJson = False,
) -> None:
    """Recompute a stored result from its evidence.

    The exit status is 1 if anything disagrees. A result that did not pass its gate can still
    verify.

    \b
    pacbayes verify run --data test.csv
    """
    from pacbayes._results.storage import load_result
    from pacbayes._verify import listed, verify_result

    found = verify_result(stored := load_result(path), data or None, model_file, path)
    if as_json:
        outcome = {"verified": found.ok, "problems": found.problems, "checked": found.checked}
        say(json.dumps({**outcome, "cannot_check": found.unchecked}, indent=2))
    elif found.ok:
        summary = stored._summary()
        within = listed({"Warnings in it:": stored.warnings, "Its gate:": summary.gate})
        say("\n\n".join([f"Verified: {printable(summary.headline)}", *within, str(found)]))
    else:
        say(str(found))
    if not found.ok:
        raise Verdict


def report(
    path: Path = _RESULT,
    out: Path | None = flag(
        "--out DIR",
        "A folder, or a name that ends in .html; for a leaderboard's plot, in .svg.  [default: the "
        "certificate's folder]",
    ),
    markdown: bool = flag("--markdown", "Print Markdown for a model card instead."),
    as_latex: bool = flag("--latex", "Print a LaTeX table, for booktabs, instead."),
) -> None:
    """Write a stored result and its monitor as one HTML page.

    For a PDF, print the page from a browser.
    """
    from pacbayes._monitor.state import load_history
    from pacbayes._report import latex, plot, render
    from pacbayes._report.monitor import summary
    from pacbayes._results import Leaderboard, disagreements, display
    from pacbayes._results.storage import load_result, result_file

    certificate, source = load_result(path), result_file(path)
    if problems := disagreements(certificate):
        raise InputError(
            f"{source} is damaged or was edited, so it gets no report: {problems[0]} "
            "Get a fresh copy, or issue the certificate again."
        )
    history = load_history(source, certificate)
    if as_latex:
        if markdown or out:
            raise InputError("--latex prints its table. Leave out --markdown and --out.")
        emit(latex.table(certificate._summary(), [summary(history).headline] if history else []))
        return
    if markdown:
        if history is not None:
            emit(display.summary_markdown(summary(history)) + "\n")
        emit(certificate.to_markdown())
        return
    page = out or source.parent
    if page.is_dir() or not page.suffix:
        page /= REPORT_FILE
    if page.suffix.lower() == ".svg" and isinstance(certificate, Leaderboard):
        content = plot(certificate)
    elif page.suffix.lower() in (".html", ".htm"):
        content = render(certificate, history)
    else:
        raise InputError(
            f"A report is a page, and {page} is no name for one. Give a folder, or a name that "
            "ends in .html. For a PDF, print the page from a browser."
        )
    if page.exists() and not is_own_page(page):
        raise InputError(f"{page} is a page that pacbayes did not write. Choose another --out.")
    write_files(page.parent, {page.name: content})
    say(f"Wrote {page}")


@with_spec
def monitor(
    spec: Spec,
    folder: Path = argument("DIR", "What certify, compare, audit or fit wrote."),
    files: list[str] | None = argument(
        "FILE",
        "New labelled rows, the oldest first. Each file or folder is one batch. Without any, the "
        "monitor's status is shown.",
        default=None,
    ),
    in_order: bool = flag(
        "--in-order", "Rows stand in the order of time, so a change in a file can be found.", SAMPLE
    ),
    related: bool = flag(
        "--related",
        "A batch's rows may fail together, so each batch counts as one. It is remembered.",
        SAMPLE,
    ),
    delta: float | None = flag(
        "--delta P", "The chance of ever raising a false alarm.  [default: the result's]", GATE
    ),
    as_json: AsJson = False,
) -> None:
    """Watch new batches for proof that a result no longer holds.

    It watches the result's requirements, or else its certified bounds. The exit status is 1 once
    the alarm is raised, and stays 1. It is 3 if a requirement is not watched, or the last batch had
    no watched row. Files that were counted before are skipped.

    \b
    pacbayes monitor run batches/*.csv
    """
    from pacbayes._monitor.run import Options, monitor_files
    from pacbayes._report.monitor import status, summary
    from pacbayes._results import display
    from pacbayes._results.storage import result_file

    options = Options(spec=spec, delta=delta, related=related, in_order=in_order)
    history = monitor_files(folder, files or (), options)
    for remark in history.notes:
        note(f"Note: {remark}")
    if as_json:
        emit(json.dumps(status(history), indent=2) + "\n")
        for warning in history.warnings:
            note(f"Warning: {warning}")
    else:
        say(display.summary_text(summary(history)))
    if files and history.log:
        note(f"The batches are plotted in {result_file(folder).with_name(REPORT_FILE)}")
    if history.state.alarmed:
        raise Verdict
    if history.is_blind:
        sys.exit(3)
