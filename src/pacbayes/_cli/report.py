"""`pacbayes report`."""

from pathlib import Path
from typing import Annotated

import typer

from pacbayes._cli.shared.common import CertificatePath
from pacbayes._cli.shared.output import emit, say
from pacbayes._errors import InputError
from pacbayes._files import REPORT_FILE, write_files


def report(
    path: CertificatePath,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="A folder for report.html, or a name that ends in .html.  "
            "[default: the certificate's folder]",
        ),
    ] = None,
    markdown: Annotated[
        bool, typer.Option("--markdown", help="Print Markdown for a model card instead.")
    ] = False,
) -> None:
    """Write a stored result and its monitor as one HTML page.

    For a PDF, print the page from a browser.
    """
    from pacbayes._report import render
    from pacbayes._results import disagreements, display
    from pacbayes._results.monitor import wording
    from pacbayes._results.storage import load_result, result_file
    from pacbayes._workflows.monitoring.store import load_history

    certificate, source = load_result(path), result_file(path)
    if problems := disagreements(certificate):
        raise InputError(
            f"{source} is damaged or was edited, so it gets no report: {problems[0]} "
            "Get a fresh copy, or issue the certificate again."
        )
    history = load_history(source, certificate)
    if markdown:
        if history is not None:
            emit(display.summary_markdown(wording.summary(history)) + "\n")
        emit(certificate.to_markdown())
        return
    page = out or source.parent
    if page.is_dir() or page.suffix.lower() not in (".html", ".htm"):
        page /= REPORT_FILE
    write_files(page.parent, {page.name: render(certificate, history)})
    say(f"Wrote {page}")
