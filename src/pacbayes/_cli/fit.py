"""`pacbayes fit`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pacbayes._cli.shared.common import (
    BOUND,
    OUTPUT,
    SAMPLE,
    VALUES,
    AsJson,
    By,
    ClassMetrics,
    Delta,
    Groups,
    Meta,
    Name,
    Positive,
    Strict,
    option,
)
from pacbayes._cli.shared.delivery import Delivery
from pacbayes._cli.shared.reading import with_reading

if TYPE_CHECKING:
    from pacbayes._read import ReadOptions

File = Annotated[str, typer.Argument(metavar="FILE", help="A table, or - for standard input.")]
ModelOut = Annotated[
    Path | None, option(OUTPUT, "DIR", "Write model.skops, certificate.json and report.html here.")
]
_LEARN = "What to learn"
_Target = Annotated[
    str, option(_LEARN, "COL", "The column to predict, by name or by number from 1.")
]
_Range = Annotated[
    tuple[float, float] | None,
    option(_LEARN, "LO HI", "The limits of every possible target.", "--range"),
]
_Classify = Annotated[bool, option(_LEARN, None, "The target holds classes.", "--classify")]
_Model = Annotated[
    str,
    option(_LEARN, "NAME", "auto (trees), linear, or ball (Tolstikhin and Seldin's learner)."),
]
_Drop = Annotated[list[str] | None, option(_LEARN, "COL", "A column not to use. Repeatable.")]
_Missing = Annotated[str, option(_LEARN, "HOW", "Rows without a target: refuse, or drop.")]
_Threshold = Annotated[
    float | None, option(VALUES, "T", "Predict the positive class at this probability or more.")
]
_Require = Annotated[
    list[str] | None,
    option(BOUND, "X", "Exit with status 1 unless the bound meets X, or a test as 'recall>=0.8'."),
]
_Assume = Annotated[
    list[str] | None,
    option(SAMPLE, "CODE", "Overrule the sign with this code. The claim then says so. Repeatable."),
]
_Seed = Annotated[
    int | None,
    typer.Option(
        metavar="N",
        min=0,
        max=2**32 - 1,
        help="Repeat the run that printed this seed. Each run otherwise draws a fresh one. "
        "Picking the best of several runs voids the claim.",
        rich_help_panel=SAMPLE,
    ),
]


@with_reading
def fit(
    file: File,
    target: _Target,
    limits: _Range = None,
    classify: _Classify = False,
    model: _Model = "auto",
    drop: _Drop = None,
    metric: ClassMetrics = None,
    by: By = None,
    positive: Positive = None,
    threshold: _Threshold = None,
    groups: Groups = None,
    missing: _Missing = "refuse",
    seed: _Seed = None,
    assume: _Assume = None,
    delta: Delta = 0.05,
    require: _Require = None,
    strict: Strict = False,
    out: ModelOut = None,
    name: Name = None,
    meta: Meta = None,
    as_json: AsJson = False,
    *,
    reading: "ReadOptions",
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
    from pacbayes._learn.table.dataset import Request
    from pacbayes._learn.table.fit import fit_table
    from pacbayes._read import read_table
    from pacbayes._results import Recipe
    from pacbayes._workflows.auditing.questions import subgroup_labels, with_subgroups

    delivery = Delivery(
        delta=delta,
        as_json=as_json,
        out=out,
        require=[float(one) for one in require or () if _is_number(one)],
        strict=strict,
        name=name,
        meta=meta,
        writes_model=True,
    )
    request = Request(
        target=target,
        range=limits,
        classify=classify,
        model=model,
        drop=tuple(drop or ()),
        groups=groups,
        missing=missing,
        seed=seed,
        reading=reading,
        delta=delta,
        metrics=tuple(metric or ()),
        require=tuple(one for one in require or () if not _is_number(one)),
        by=tuple(by or ()),
        positive=positive,
        threshold=threshold,
        assume=tuple(assume or ()),
    )
    table = read_table(file, replace(reading, keep_empty_rows=request.missing == "drop"))
    subgroups = subgroup_labels(table, with_subgroups(Recipe(by=request.by), [table]).by)
    fitted = fit_table(table, request, save=out is not None, by=subgroups)
    delivery.deliver(fitted.certificate, fitted.files)


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True
