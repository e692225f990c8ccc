"""The command behind both `certify` and `compare`, which take nearly the same options."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

from pacbayes._cli.shared import common
from pacbayes._cli.shared.common import BOUND, VALUES, option
from pacbayes._cli.shared.delivery import Delivery
from pacbayes._cli.shared.reading import with_reading
from pacbayes._errors import InputError

if TYPE_CHECKING:
    from pacbayes._read import ReadOptions

LossColumns = Annotated[
    list[str] | None, option(VALUES, "COL", "A column of losses, by name or by number from 1.")
]
ScoreColumns = Annotated[
    list[str] | None, option(VALUES, "COL", "A column of scores: higher is better.")
]
Predictions = Annotated[list[str] | None, option(VALUES, "COL", "A column of predictions.")]
LossName = Annotated[
    str | None, option(VALUES, "NAME", "absolute, squared, pinball, zero-one, brier or log.")
]
Range = Annotated[
    tuple[float, float] | None,
    option(
        VALUES,
        "LO HI",
        "The limits of every possible loss, score or target. Not needed for zero-one, brier and "
        "log.",
        "--range",
    ),
]
Quantile = Annotated[
    float | None, option(VALUES, "Q", "The pinball loss's quantile.  [default: 0.5]")
]
Floor = Annotated[
    float | None, option(VALUES, "P", "The log loss's least probability.  [default: 0.001]")
]
Method = Annotated[
    str,
    option(
        BOUND,
        "NAME",
        "auto (the tightest), gaffke, clopper-pearson, chernoff-kl, maurer-pontil, hoeffding, "
        "stratified, mattner-tasto, betting, or anytime if you look again as rows arrive.",
    ),
]


def _limit(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(
            f"--require takes a number here, such as 0.9, and got {text!r}. For a test such as "
            "'recall>=0.8', use pacbayes audit."
        ) from None


def evaluation_command(help_text: str, *, compare: bool) -> Callable[..., None]:
    """The command, with its own help."""

    def command(
        files: common.Files,
        loss_column: LossColumns = None,
        score_column: ScoreColumns = None,
        target: common.Target = None,
        prediction: Predictions = None,
        loss: LossName = None,
        limits: Range = None,
        quantile: Quantile = None,
        floor: Floor = None,
        judge_column: Annotated[
            str | None,
            typer.Option(
                metavar="COL",
                help="A judge's scores on all rows. The loss or score column is then people's, "
                "and is empty where they gave none.",
                rich_help_panel=VALUES,
                hidden=compare,
            ),
        ] = None,
        seed: Annotated[
            int | None,
            typer.Option(
                metavar="N",
                help="Repeats a run with a judge. Picking the best of several voids the claim.",
                rich_help_panel=BOUND,
                hidden=compare,
            ),
        ] = None,
        where: common.Where = None,
        groups: common.Groups = None,
        attempts: common.Attempts = None,
        on: Annotated[
            list[str] | None,
            typer.Option(
                metavar="COL",
                help="The column that names the question or pairs the rows. Found if obvious.",
                rich_help_panel=common.SAMPLE,
            ),
        ] = None,
        max_group_size: common.MaxGroupSize = None,
        strata: common.Strata = None,
        weight: common.Weight = None,
        max_weight: common.MaxWeight = None,
        policy: Annotated[
            bool,
            typer.Option(
                "--policy",
                help="The weights are a policy's probability of each logged decision, over the "
                "logging policy's. They average 1, and need no --max-weight.",
                rich_help_panel=common.SAMPLE,
                hidden=compare,
            ),
        ] = False,
        scheduler: common.Scheduler = None,
        missing: common.Missing = "refuse",
        clip: common.Clip = False,
        delta: common.Delta = 0.05,
        method: Method = "auto",
        complexity: Annotated[
            float,
            typer.Option(
                metavar="NATS",
                help="The price of a search for the predictor on these very rows.",
                rich_help_panel=BOUND,
                hidden=compare,
            ),
        ] = 0.0,
        tolerance: Annotated[
            float | None,
            typer.Option(
                metavar="X",
                help="A difference that is too small to matter.",
                rich_help_panel=BOUND,
                hidden=not compare,
            ),
        ] = None,
        require: common.Require = None,
        strict: common.Strict = False,
        out: common.Out = None,
        as_json: common.AsJson = False,
        name: common.Name = None,
        model_file: common.ModelFile = None,
        meta: common.Meta = None,
        *,
        reading: "ReadOptions",
    ) -> None:
        from pacbayes._results import Recipe
        from pacbayes._workflows.files import certify_files
        from pacbayes._workflows.recipes import stored_options

        delivery = Delivery(
            delta=delta,
            as_json=as_json,
            out=out,
            require=[_limit(one) for one in require or ()],
            strict=strict,
            name=name,
            model_file=model_file,
            meta=meta,
        )
        recipe = Recipe(
            loss_columns=tuple(loss_column or ()),
            score_columns=tuple(score_column or ()),
            target=target,
            predictions=tuple(prediction or ()),
            loss=loss,
            quantile=quantile,
            floor=floor,
            range=limits,
            groups=groups,
            missing=missing,
            clip=clip,
            compare=compare,
            reading=stored_options(reading),
            tolerance=tolerance,
            where=tuple(where or ()),
            strata=strata,
            weight=weight,
            max_weight=max_weight,
            policy=policy,
            max_group_size=max_group_size,
            complexity=complexity,
            judge=judge_column,
            attempts=attempts,
            on=tuple(on or ()),
        )
        delivery.deliver(certify_files(files, recipe, delta, method, scheduler, seed))

    command.__doc__ = help_text
    return with_reading(command)
