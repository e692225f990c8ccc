"""`pacbayes audit`."""

from typing import TYPE_CHECKING, Annotated

from pacbayes._cli.shared import common
from pacbayes._cli.shared.common import BOUND, SAMPLE, VALUES, option
from pacbayes._cli.shared.delivery import Delivery
from pacbayes._cli.shared.reading import with_reading
from pacbayes._errors import InputError

if TYPE_CHECKING:
    from pacbayes._read import ReadOptions

_Predictions = Annotated[
    list[str] | None,
    option(
        VALUES,
        "COL",
        "Predicted classes, numbers, or scores of the positive class. Repeat it for a column of "
        "probabilities for each class.",
    ),
]
_Scores = Annotated[
    list[str] | None,
    option(VALUES, "COL", "Or a column of scores: higher is better, unless a log says otherwise."),
]
_Range = Annotated[
    tuple[float, float] | None,
    option(VALUES, "LO HI", "The limits of every possible score, or numeric target.", "--range"),
]
_Threshold = Annotated[
    float | None,
    option(VALUES, "T", "A row is positive at this score or more.  [for probabilities: 0.5]"),
]
_Choose = Annotated[
    bool,
    option(
        VALUES,
        None,
        "Choose a threshold at which every --require is certified.",
        "--choose-threshold",
    ),
]
_Truth = Annotated[
    str | None, option(VALUES, "FILE", "A second file that holds the target, joined on an id.")
]
_Prevalence = Annotated[
    float | None,
    option(SAMPLE, "P", "The real share of the positive class, if it was sampled on purpose."),
]
_Judge = Annotated[
    str | None, option(SAMPLE, "COL", "A judge's scores on all rows, if people scored only some.")
]
_Seed = Annotated[int | None, option(SAMPLE, "N", "Repeats a run with a judge.")]


@with_reading
def audit(
    files: common.Files,
    target: common.Target = None,
    prediction: _Predictions = None,
    score_column: _Scores = None,
    limits: _Range = None,
    metric: common.Metrics = None,
    by: common.By = None,
    positive: common.Positive = None,
    threshold: _Threshold = None,
    choose_threshold: _Choose = False,
    truth: _Truth = None,
    on: Annotated[
        list[str] | None,
        option(VALUES, "COL", "The id that joins two files, or names a question. Repeatable."),
    ] = None,
    where: common.Where = None,
    groups: common.Groups = None,
    attempts: common.Attempts = None,
    max_group_size: common.MaxGroupSize = None,
    strata: common.Strata = None,
    weight: common.Weight = None,
    max_weight: common.MaxWeight = None,
    prevalence: _Prevalence = None,
    judge_column: _Judge = None,
    seed: _Seed = None,
    scheduler: common.Scheduler = None,
    missing: common.Missing = "refuse",
    clip: common.Clip = False,
    delta: common.Delta = 0.05,
    require: Annotated[
        list[str] | None,
        option(BOUND, "TEST", "Exit with status 1 unless it is met, as 'recall>=0.8'. Repeatable."),
    ] = None,
    strict: common.Strict = False,
    out: common.Out = None,
    as_json: common.AsJson = False,
    name: common.Name = None,
    model_file: common.ModelFile = None,
    meta: common.Meta = None,
    *,
    reading: "ReadOptions",
) -> None:
    """Bound recall, AUC and more, by subgroup, with a gate.

    The table's intervals hold together. With --require and no --metric, only what the requirements
    need is bounded, which makes the tightest gate.

    \b
    pacbayes audit test.csv --target label --prediction p --positive default --by sex --out run
    pacbayes audit test.csv --target y --prediction p --threshold 0.15 --require 'recall>=0.8'
    pacbayes audit test.csv --target y --prediction p --choose-threshold --require 'precision>=0.9'
    pacbayes audit test.csv --target price --prediction model --metric error@0.95
    """
    from pacbayes._results import Recipe
    from pacbayes._workflows.auditing.files import audit_files
    from pacbayes._workflows.recipes import stored_options

    if choose_threshold and threshold is not None:
        raise InputError("Give --threshold T or --choose-threshold, but not both.")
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
        target=target,
        predictions=tuple(prediction or ()),
        range=limits,
        groups=groups,
        attempts=attempts,
        missing=missing,
        clip=clip,
        reading=stored_options(reading),
        where=tuple(where or ()),
        strata=strata,
        weight=weight,
        max_weight=max_weight,
        max_group_size=max_group_size,
        judge=judge_column,
        metrics=tuple(metric or ()),
        require=tuple(require or ()),
        by=tuple(by or ()),
        positive=positive,
        threshold=threshold,
        choose_threshold=choose_threshold,
        prevalence=prevalence,
        truth_file=truth is not None,
        on=tuple(on or ()),
    )
    sources = files if truth is None else [*files, truth]
    delivery.deliver(audit_files(sources, recipe, delta, scheduler, seed))
