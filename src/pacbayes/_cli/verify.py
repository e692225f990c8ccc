"""`pacbayes verify`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from pacbayes._cli.shared.common import AsJson, CertificatePath
from pacbayes._cli.shared.delivery import Verdict
from pacbayes._cli.shared.output import say
from pacbayes._terminal import printable


def verify(
    path: CertificatePath,
    data: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FILE",
            help="The data, to check their hash and to compute the result again. Repeat it, or "
            "give a pattern or a folder, for several files.",
        ),
    ] = None,
    model_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The model, to check its hash.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Recompute a stored result from its evidence.

    The exit status is 1 if anything disagrees. A result that did not pass its gate can still
    verify.

    \b
    pacbayes verify run --data test.csv
    """
    from pacbayes._results.storage import load_result, models_beside
    from pacbayes._workflows.verify import verify_result

    stored = load_result(path)
    models = [model_file] if model_file else models_beside(path)
    found = verify_result(stored, data or None, models, path)
    if as_json:
        outcome = {
            "verified": found.ok,
            "problems": found.problems,
            "checked": found.checked,
            "cannot_check": found.unchecked,
        }
        say(json.dumps(outcome, indent=2))
    elif found.ok:
        summary = stored._summary()
        say(f"Verified: {printable(summary.headline)}")
        for title, lines in (("Warnings in it:", stored.warnings), ("Its gate:", summary.gate)):
            if lines:
                say("\n".join(["", title, *(f"  - {printable(line)}" for line in lines)]))
        say(f"\n{found}")
    else:
        say(str(found))
    if not found.ok:
        raise Verdict
