"""The commands that train a model on a table, and predict with it."""

import sys
from pathlib import Path
from typing import Any

import typer

from pacbayes._cli.options import AsJson, argument, flag, with_spec
from pacbayes._cli.output import emit, note, show
from pacbayes._data.spec import SAMPLE, Spec
from pacbayes._errors import InputError
from pacbayes._files import MODEL_FILE, write_files

_FILE = argument("FILE", "A table, or - for standard input.")
_LEARN = "What to learn"


@with_spec
def fit(
    spec: Spec,
    file: str = _FILE,
    target: str = flag(
        "--target COL", "The column to predict, by name or by number from 1.", _LEARN, default=...
    ),
    classify: bool = flag("--classify", "The target holds classes.", _LEARN),
    model: str = flag(
        "--model NAME",
        "auto (trees), linear, or ball (Tolstikhin and Seldin's learner).",
        _LEARN,
        default="auto",
    ),
    drop: list[str] | None = flag("--drop COL", "A column not to use. Repeatable.", _LEARN),
    seed: int | None = typer.Option(
        None,
        metavar="N",
        min=0,
        max=2**32 - 1,
        help="Repeat the run that printed this seed. Each run otherwise draws a fresh one. "
        "Picking the best of several runs voids the claim.",
        rich_help_panel=SAMPLE,
    ),
    as_json: AsJson = False,
) -> None:
    """Train a model on a table, and certify its error on new rows.

    No test set is needed. The other columns may hold numbers, text, dates and gaps. A numeric
    target gets a bound on the absolute error, and classes get one on the error rate. Classes can
    also be audited, as by `pacbayes audit`, within the same delta.

    \b
    pacbayes fit wine.csv --target quality --range 0 10 --out run
    pacbayes fit visits.xlsx --target outcome --classify --groups patient
    pacbayes fit loans.csv --target default --classify --by sex --require 'recall>=0.6'
    """
    from dataclasses import replace

    from pacbayes._claims.requirements import of_one_bound
    from pacbayes._learn.table.dataset import Request
    from pacbayes._learn.table.fit import fit_table
    from pacbayes._load.files import read_options
    from pacbayes._read import read_table
    from pacbayes._record import check_record, recorded

    check_record(spec, MODEL_FILE)
    tests = tuple(text for text in spec.require if "<" in text or ">" in text)
    width = spec.range[1] - spec.range[0] if spec.range and not classify else 1.0
    limits = of_one_bound([text for text in spec.require if text not in tests], "upper", (0, width))
    asked = replace(spec, target=target, require=tests)
    request = Request(asked, classify, model, drop or (), seed)
    fitted = fit_table(read_table(file, read_options(spec)), request, save=spec.out is not None)
    certified: Any = fitted.certificate  # A certificate, or an audit that holds one.
    result = recorded(certified._requiring(limits), spec, fitted.files)
    show(result, spec, as_json=as_json)


@with_spec
def predict(
    spec: Spec,
    folder: Path = argument("DIR", "What `fit --out` wrote."),
    file: str = _FILE,
    out: Path | None = flag("--out FILE", "Write the CSV here, and do not print it."),
    keep: list[str] | None = flag(
        "--keep COL", "Copy this column, such as an id. Repeat for several."
    ),
    probabilities: bool = flag(
        "--probabilities", "Add each class's probability, which no certificate covers."
    ),
) -> None:
    """Predict with a model that `fit` saved.

    Prints CSV: a prediction for each row of FILE, in its order. Columns are matched by name, and
    the target need not be among them. A model that does not belong to its certificate is refused.

    The certificate covers the column `prediction`, on rows like the training rows. Columns with
    unseen values or many gaps get a warning.
    """
    from pacbayes._learn.table.predict import as_csv, load_model, predict_table, read_rows
    from pacbayes._load.files import read_options
    from pacbayes._results.storage import load_result, result_file

    path, reading = result_file(folder), read_options(spec)
    if not (path.suffix == ".json" and path.is_file()):
        raise InputError(
            f"{folder} is not a folder with a certificate.json. Name the folder that `fit --out` "
            "wrote first, and then the table."
        )
    inputs = (Path(file), path, path.with_name(MODEL_FILE))
    if out is not None and (out.is_dir() or out.resolve() in [one.resolve() for one in inputs]):
        raise InputError(f"--out {out} is a folder or one of the inputs. Name a file of its own.")
    model = load_model(path.parent, load_result(path), reading)
    table = read_rows(model, file, reading)
    rows, warnings = predict_table(model, table, keep=keep or (), probabilities=probabilities)
    for remark in table.notes:
        note(f"Note: {remark}")
    for warning in warnings:
        note(f"Warning: {warning}")
    if out is None:
        if hasattr(sys.stdout, "reconfigure") and not sys.stdout.isatty():
            sys.stdout.reconfigure(encoding="utf-8")  # As with --out: a code page may lack a label.
        emit(as_csv(rows))
    else:
        write_files(out.parent, {out.name: as_csv(rows)})
        note(f"Wrote {len(table):,} predictions to {out}")
