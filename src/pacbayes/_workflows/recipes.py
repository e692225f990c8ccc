"""Checking a recipe, and completing it from the table that it will read."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from typing import Any

from pacbayes._data.attempts import Reducer
from pacbayes._errors import InputError
from pacbayes._metrics import Metric, canonical, metric_named
from pacbayes._numerics.checks import check_range
from pacbayes._read import ReadOptions, Table
from pacbayes._read.names import listing
from pacbayes._remarks import Remark
from pacbayes._results import Recipe
from pacbayes._statistics.judge import refuse_with_judge
from pacbayes._statistics.screening import Design, range_required
from pacbayes._workflows import selection

LOSSES = ("absolute", "squared", "pinball", "zero-one", "brier", "log")


def read_options(recipe: Recipe) -> ReadOptions:
    """How the recipe's files are read."""
    given: dict[str, Any] = dict(recipe.reading)  # ReadOptions checks the types.
    try:
        return ReadOptions(**given, keep_empty_rows=recipe.missing.strip().lower() != "refuse")
    except TypeError as error:
        raise InputError(f"The recipe has an unknown reading option ({error}).") from error


def stored_options(options: ReadOptions) -> tuple[tuple[str, Any], ...]:
    """The reading options that were given, as a recipe holds them."""
    return tuple(item for item in asdict(options).items() if item[1] is not None)


def value_columns(recipe: Recipe) -> tuple[str, ...]:
    """One column for each candidate."""
    return recipe.loss_columns or recipe.score_columns or recipe.predictions


def design_columns(recipe: Recipe) -> dict[str, str]:
    """The columns that say how the rows were sampled, by their part in a `Design`."""
    named = {"groups": recipe.groups, "strata": recipe.strata, "weights": recipe.weight}
    named["judge"] = recipe.judge
    return {part: name for part, name in named.items() if name is not None}


def design_of(recipe: Recipe, table: Table) -> tuple[Design, Callable[[int, str], str]]:
    """Those columns, and a function that names their cells."""
    names, most = design_columns(recipe), recipe.max_weight or 1.0

    def column(part: str, name: str) -> Any:
        if part == "judge":
            top = recipe.range[1] if recipe.range else 1.0
            return table.numbers(name, top, is_loss=bool(recipe.loss_columns))
        if part == "weights" and recipe.policy:
            return table.numbers(name)
        return table.numbers(name, most, 0.0) if part == "weights" else table.labels(name)

    design = Design(**{part: column(part, name) for part, name in names.items()})
    return design, lambda row, part: table.cell(row, names[part])


def metric_of(recipe: Recipe) -> Metric | None:
    """The loss between target and prediction, if the recipe has those."""
    if recipe.loss is None:
        return None
    settings = {"y_range": recipe.range, "quantile": recipe.quantile, "floor": recipe.floor}
    return metric_named(recipe.loss, **settings)


def with_columns(recipe: Recipe, table: Table) -> Recipe:
    """The recipe with the exact names of its target, its design and its conditions."""
    names: dict[str, Any] = {
        key: table.resolve(name)
        for key in ("target", "groups", "strata", "weight", "judge")
        if (name := getattr(recipe, key)) is not None
    }
    return replace(recipe, where=selection.resolved(recipe.where, table), **names)


def with_attempts(recipe: Recipe) -> Recipe:
    """The recipe with its reducer's usual name."""
    name = recipe.attempts
    return recipe if name is None else replace(recipe, attempts=Reducer.named(name).name)


def refuse_repeats(columns: Sequence[str | None]) -> None:
    if repeated := [name for name in columns if name is not None and columns.count(name) > 1]:
        raise InputError(f"Column {repeated[0]!r} is named twice. Give each column one role.")


def completed(recipe: Recipe, table: Table) -> Recipe:
    """The recipe with exact column names, and with nothing left to default."""
    kinds = [recipe.loss_columns, recipe.score_columns, recipe.target or recipe.predictions]
    if sum(map(bool, kinds)) != 1:
        known = f"The columns of {table.source.name} are: {listing(table.names)}."
        if len(table) == 1 and not table.format:
            known = (
                f"But {table.source.name} holds a single record, which looks like a summary. Give "
                "a file with a record for each question, or name their list with --records KEY."
            )
        raise InputError(
            "Say what to certify, in exactly one way: --loss-column COL (lower is better), "
            "--score-column COL (higher is better), or --target COL --prediction COL --loss NAME. "
            + known
        )
    recipe = replace(
        with_columns(recipe, table),
        loss_columns=tuple(map(table.resolve, recipe.loss_columns)),
        score_columns=tuple(map(table.resolve, recipe.score_columns)),
        predictions=tuple(map(table.resolve, recipe.predictions)),
        loss=_loss_name(recipe),
    )
    refuse_repeats([*value_columns(recipe), recipe.target, *design_columns(recipe).values()])
    if recipe.judge is not None:
        others = {
            "compare": recipe.compare,
            "--target": recipe.target,
            "--attempts": recipe.attempts,
        }
        refuse_with_judge([name for name, given in others.items() if given])
    if recipe.tolerance is not None and not recipe.compare:
        raise InputError("--tolerance goes with compare. Leave it out.")
    if recipe.complexity and recipe.compare:
        raise InputError("--complexity goes with certify. Leave it out.")
    return replace(recipe, range=_range(recipe, table))


def _loss_name(recipe: Recipe) -> str | None:
    name = None
    if recipe.loss_columns or recipe.score_columns:
        if recipe.loss is not None:
            raise InputError("--loss goes with --target and --prediction. Leave it out.")
    elif recipe.target is None or not recipe.predictions or recipe.loss is None:
        raise InputError(
            "--target, --prediction and --loss go together: give all three. "
            f"The losses are: {', '.join(LOSSES)}."
        )
    else:
        name = canonical(recipe.loss)
        name = next((loss for loss in LOSSES if canonical(loss) == name), name)
    if recipe.quantile is not None and name != "pinball":
        raise InputError("--quantile goes with --loss pinball. Leave it out.")
    if recipe.floor is not None and name != "log":
        raise InputError("--floor goes with --loss log. Leave it out.")
    return name


def _range(recipe: Recipe, table: Table) -> tuple[float, float]:
    metric = metric_of(replace(recipe, range=(0.0, 1.0)))
    if metric is not None and not metric.is_plain_loss:
        raise InputError(
            f"--loss {recipe.loss} is no mean loss over all rows. Use pacbayes audit --metric "
            f"{recipe.loss}, or one of: {', '.join(LOSSES)}."
        )
    if (
        metric is not None
        and metric.takes == "probabilities"
        and recipe.range not in (None, (0, 1))
    ):
        raise InputError(f"--loss {recipe.loss} takes probabilities. Leave --range out.")
    if metric is not None and metric.takes != "numbers":
        if recipe.range not in (None, (0, 1)):
            table.remarks.append(Remark("unused-option", "--range has no effect on classes."))
        return 0.0, 1.0
    if recipe.range is None:
        column = recipe.target or value_columns(recipe)[0]
        raise range_required(column, table.numbers(column))
    return check_range(recipe.range, "--range")
