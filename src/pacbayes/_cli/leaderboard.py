"""`pacbayes leaderboard`."""

from typing import TYPE_CHECKING, Annotated

from pacbayes._cli.shared import common
from pacbayes._cli.shared.common import GAPS, SAMPLE, VALUES, option
from pacbayes._cli.shared.delivery import Delivery
from pacbayes._cli.shared.reading import with_reading

if TYPE_CHECKING:
    from pacbayes._read import ReadOptions

_Scores = Annotated[
    list[str] | None,
    option(VALUES, "COL", "The scores: higher is better. In a wide table, once for each model."),
]
_Losses = Annotated[list[str] | None, option(VALUES, "COL", "Or losses: lower is better.")]
_Lower = Annotated[
    bool, option(VALUES, None, "The columns, named or found, are losses.", "--lower-is-better")
]
_Range = Annotated[
    tuple[float, float] | None,
    option(VALUES, "LO HI", "The limits of every possible score.", "--range"),
]
_ModelColumn = Annotated[
    str | None, option(VALUES, "COL", "In a long table, the column that names each row's model.")
]
_On = Annotated[
    list[str] | None, option(VALUES, "COL", "The column that names the question. Repeatable.")
]
_By = Annotated[
    str | None,
    option(VALUES, "COL", "Also intervals for each of its values.  [default: the strata or tasks]"),
]
_Models = Annotated[
    list[str] | None,
    option(VALUES, "NAME", "Keep only this model, or those like 'gpt-*'. Repeatable."),
]
_Attempts = Annotated[
    str | None,
    option(
        SAMPLE,
        "NAME",
        "One value from a question's attempts: pass@K, all-of-K, mean, max... By default, as a "
        "log says, or else the mean.",
    ),
]
_Missing = Annotated[
    str,
    option(GAPS, "HOW", "Scores that a model lacks: refuse, worst, or drop those questions."),
]
_Complete = Annotated[
    bool, option(GAPS, None, "Keep only the models that have every score.", "--complete")
]


@with_reading
def leaderboard(
    files: common.Files,
    score_column: _Scores = None,
    loss_column: _Losses = None,
    lower_is_better: _Lower = False,
    limits: _Range = None,
    model_column: _ModelColumn = None,
    on: _On = None,
    by: _By = None,
    model: _Models = None,
    where: common.Where = None,
    strata: common.Strata = None,
    groups: common.Groups = None,
    attempts: _Attempts = None,
    missing: _Missing = "refuse",
    complete: _Complete = False,
    clip: common.Clip = False,
    delta: common.Delta = 0.05,
    strict: common.Strict = False,
    out: common.Out = None,
    as_json: common.AsJson = False,
    name: common.Name = None,
    model_file: common.ModelFile = None,
    meta: common.Meta = None,
    *,
    reading: "ReadOptions",
) -> None:
    """Rank models, with intervals and ranks that hold together.

    It takes folders of logs, a table with a row for each model and question, a table with a column
    for each model, or one file for each model. Obvious columns are found by themselves.

    \b
    pacbayes leaderboard results/ --range 0 1 --out board
    pacbayes leaderboard scores.csv --model-column model --on id --score-column acc --range 0 1
    pacbayes leaderboard scores.csv --range 0 1 --complete --strata task
    """
    from pacbayes._results import Recipe
    from pacbayes._workflows.ranking.files import leaderboard_files
    from pacbayes._workflows.recipes import stored_options

    delivery = Delivery(
        delta=delta,
        as_json=as_json,
        out=out,
        strict=strict,
        name=name,
        model_file=model_file,
        meta=meta,
    )
    recipe = Recipe(
        score_columns=tuple(score_column or ()),
        loss_columns=tuple(loss_column or ()),
        lower_is_better=lower_is_better,
        range=limits,
        model_column=model_column,
        on=tuple(on or ()),
        by=() if by is None else (by,),
        models=tuple(model or ()),
        where=tuple(where or ()),
        strata=strata,
        groups=groups,
        attempts=attempts,
        missing=missing,
        complete=complete,
        clip=clip,
        reading=stored_options(reading),
    )
    delivery.deliver(leaderboard_files(files, recipe, delta))
