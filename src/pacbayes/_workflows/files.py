"""Files in, certificate out."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pacbayes._claims.difference import certify_difference
from pacbayes._claims.judge import certify_judged
from pacbayes._claims.mean import Bounding, certify_mean
from pacbayes._errors import InputError
from pacbayes._read.files import expand
from pacbayes._remarks import Remark
from pacbayes._results import Certificate, Provenance, Recipe
from pacbayes._workflows import logs, pairing, selection
from pacbayes._workflows.questions.outcome import Outcome
from pacbayes._workflows.recipes import completed, value_columns, with_attempts
from pacbayes._workflows.reduction import Files, Reading
from pacbayes._workflows.scoring import Scorer, watched_columns

_POOLED = Remark(
    "pooled-method",
    "The rows come from several tasks, so the bound is one that holds when the tasks' sizes are "
    "fixed. If every value is 0 or 1 by definition, --method clopper-pearson is tighter. To weigh "
    "the tasks equally, pass --strata task.",
)
_POOLED_ANYTIME = Remark(
    "anytime-pooled",
    "The rows come from several tasks. Looking again is covered only if each row's task was drawn "
    "at random. If the tasks ran one after another, the certificate may be false, and says nothing "
    "of those that have not run.",
)
_LOCAL = Remark("unused-option", "These files were read here, and --scheduler was not used.")


def certify_files(
    sources: Sequence[str],
    recipe: Recipe,
    delta: float,
    method: str,
    scheduler: str | None = None,
    seed: int | None = None,
) -> Certificate:
    """The certificate for the rows of all the files, or for two models paired."""
    if seed is not None and recipe.judge is None:
        raise InputError("--seed goes with --judge-column. Leave it out.")
    bounding, recipe = Bounding(delta, method, recipe.complexity), with_attempts(recipe)
    files = Files.opened(sources, recipe)
    return issued(outcome_in(files, _with_sides(recipe, sources, files), scheduler), bounding, seed)


def issued(outcome: Outcome, bounding: Bounding, seed: int | None = None) -> Certificate:
    reading, subject, recipe, rules = (
        outcome.reading,
        outcome.subject,
        outcome.recipe,
        outcome.rules,
    )
    tally = reading.summary.tally
    looks_again = subject.pooled and bounding.method.strip().lower() == "anytime"
    subject = replace(
        subject,
        warnings=[*outcome.warnings(), *([_POOLED_ANYTIME] if looks_again else [])],
        provenance=Provenance(data=reading.files, recipe=recipe, notes=reading.notes),
    )
    if recipe.compare:
        return certify_difference(tally, rules, subject, bounding, recipe.tolerance)
    if recipe.judge is not None:
        return certify_judged(tally, rules, subject, bounding, seed)
    found = certify_mean(tally, rules, subject, bounding)
    if subject.pooled and found.method == "stratified" and recipe.strata is None:
        return replace(found, provenance=replace(found.provenance, notes=(*reading.notes, _POOLED)))
    return found


def outcome_in(files: Files, recipe: Recipe, scheduler: str | None) -> Outcome:
    """What the files come to, whether they are logs or tables."""
    if recipe.policy and (recipe.compare or recipe.attempts or files.head.log is not None):
        raise InputError(
            "--policy goes with certify, on a table with one row for each decision. Leave it out."
        )
    if files.head.log is not None:
        outcome = logs.read_logs(files.whole(), recipe)
    else:
        recipe = completed(recipe, files.head)
        outcomes = {recipe.weight, *value_columns(recipe)}
        if recipe.policy and outcomes.intersection(selection.columns_of(recipe.where)):
            raise InputError(
                "--where selects rows by their weight or their value, after which a policy's "
                "weights do not average 1. Keep those rows, even the ones with a weight of 0."
            )
        paired = recipe.compare and len(value_columns(recipe)) != 2
        if recipe.on and not paired and recipe.attempts is None:
            raise InputError(
                "--on pairs the rows of two files, and these are in one. Leave it out."
            )
        recipe = recipe if paired else replace(recipe, sides=())
        scorer = Scorer(recipe, watched_columns(files.head))
        if not paired and recipe.attempts is None:
            reading = files.summarised(scorer, scheduler)
            subject = scorer.subject(reading.summary, files.head)
            return Outcome(reading, subject, recipe, scorer.rules)
        outcome = pairing.read_rows(scorer, files.whole())
    local = Reading(remarks=() if scheduler is None else (_LOCAL,))
    return replace(outcome, reading=outcome.reading.merge(local))


def _with_sides(recipe: Recipe, sources: Sequence[str], files: Files) -> Recipe:
    """For a comparison of two paths, or of two files, what each is called and how many it has."""
    paths = list(dict.fromkeys(partition.path for partition in files.partitions))
    if recipe.sides:
        counts = [count for _, count in recipe.sides]
        if len(counts) != 2 or min(counts) < 1 or sum(counts) != len(paths):
            raise InputError("The recipe's two sides do not add up to these files.")
        return recipe
    in_folder = len(sources) == 1 and os.path.isdir(sources[0])  # noqa: PTH112 (never raises)
    given = sources if len(sources) == 2 or in_folder else paths
    if not recipe.compare or len(given) != 2:
        return recipe
    count = len(set(expand(given[:1])).intersection(paths))
    names = [Path(source).absolute().name for source in given]
    return replace(recipe, sides=((names[0], count), (names[1], len(paths) - count)))
