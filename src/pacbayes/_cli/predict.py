"""`pacbayes predict`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pacbayes._cli.fit import File
from pacbayes._cli.shared.output import emit, note
from pacbayes._cli.shared.reading import with_reading
from pacbayes._errors import InputError
from pacbayes._files import MODEL_FILE, write_files

if TYPE_CHECKING:
    from pacbayes._read import ReadOptions


@with_reading
def predict(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="What `fit --out` wrote.")],
    file: File,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the CSV here, and do not print it.")
    ] = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="COL", help="Copy this column, such as an id. Repeat for several."),
    ] = None,
    probabilities: Annotated[
        bool,
        typer.Option(
            "--probabilities", help="Add each class's probability, which no certificate covers."
        ),
    ] = False,
    *,
    reading: "ReadOptions",
) -> None:
    """Predict with a model that `fit` saved.

    Prints CSV: a prediction for each row of FILE, in its order. Columns are matched by name, and
    the target need not be among them. A model that does not belong to its certificate is refused.

    The certificate covers the column `prediction`, on rows like the training rows. Columns with
    unseen values or many gaps get a warning.
    """
    from pacbayes._learn.table.predict import as_csv, load_model, predict_table, read_rows
    from pacbayes._results.storage import load_result, result_file

    path = result_file(folder)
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
