"""Checking a result against the data that it names."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pacbayes._errors import InputError
from pacbayes._files import sha256_of_file
from pacbayes._read.files import expand
from pacbayes._read.summaries.verdict import UnclearRowsError
from pacbayes._remarks import Remark
from pacbayes._results import Certificate, Leaderboard, Recipe, Result
from pacbayes._results.verify import Findings, differences, is_current
from pacbayes._statistics.arrays import fingerprint_of
from pacbayes._statistics.summary import GRID
from pacbayes._workflows.auditing.files import audit_files
from pacbayes._workflows.files import certify_files
from pacbayes._workflows.questions import released
from pacbayes._workflows.ranking.files import leaderboard_files

# For each kind of result: how to make it again from its files and its recipe.
RERUNS: dict[str, Callable[[Any, Sequence[str], Recipe], Result]] = {
    "certificate": lambda stored, paths, recipe: certify_files(
        paths, recipe, stored.delta, stored.method, seed=stored.provenance.seed
    ),
    "audit": lambda stored, paths, recipe: audit_files(
        paths, recipe, stored.delta, seed=stored.provenance.seed
    ),
    "leaderboard": lambda stored, paths, recipe: leaderboard_files(paths, recipe, stored.delta),
}

_FIGURES_OF_SCOPE = ("range", "side", "root", "clipped", "charged", "dropped", "difference")
_LISTS = {
    "warnings": "a warning",
    "checked": "a test",
    "declared": "an assumption",
    "notes": "a note",
}


def recheck(stored: Result, data: Any, found: Findings) -> None:
    """Compare the hashes, and then, if there is a recipe, all that it gives."""
    sources = [data] if isinstance(data, str | os.PathLike) else data
    named = isinstance(sources, list | tuple) and all(
        isinstance(s, str | os.PathLike) for s in sources
    )
    if not named:
        _check_values(stored, data, found)
        return
    if not stored.provenance.data:
        raise InputError(
            "This certificate was not made from a file, so it records no file's hash. Leave --data "
            "out, or in Python pass the values to pacbayes.verify."
        )
    paths = _matched(stored, list(map(str, sources)), found)
    if paths is None:
        return
    found.checked.append("The data have the recorded SHA-256 hash.")
    if (recipe := stored.provenance.recipe) is None:
        found.without_data()
        return
    try:
        fresh = _rerun(stored, paths, recipe, found)
    except InputError as error:
        found.problems.append(f"The certificate's recipe does not work on the data. {error}")
        return
    _compare(stored, fresh, found)


def _rerun(stored: Result, paths: Sequence[str], recipe: Recipe, found: Findings) -> Result:
    """Format 1 could not record whether a row in doubt is a summary, so either reading will do."""
    if not (isinstance(stored, Certificate) and stored.format_version == 1):
        return RERUNS[stored.kind](stored, paths, recipe)
    try:
        return released.rerun(stored, paths, recipe, found)
    except UnclearRowsError as error:
        found.unchecked.append(f"That every counted row is an observation. {error}")
    for skip in (True, False):
        settled = replace(recipe, reading=(*recipe.reading, ("skip_summaries", skip)))
        fresh = released.rerun(stored, paths, settled, found)
        if not differences(stored, fresh, ["evidence"], floor=1e-18):
            break
    return fresh


def _check_values(stored: Result, data: Any, found: Findings) -> None:
    if stored.provenance.data_hash is None:
        raise InputError("This result records no hash of values. Give its files, or no data.")
    if fingerprint_of(data).digest() == stored.provenance.data_hash:
        found.checked.append("The values have the recorded hash.")
    else:
        found.problems.append("These are not the certificate's values: their hash differs.")
    found.without_data()


def _matched(stored: Result, sources: list[str], found: Findings) -> Sequence[str] | None:
    """The sources, in the order of the recorded files, if they are those files."""
    expected, paths = [file.sha256 for file in stored.provenance.data], expand(sources)
    if "-" in paths:
        raise InputError("--data needs a file. Save standard input to one first.")
    hashes = {path: sha256_of_file(Path(path)) for path in paths}
    names = [file.name for file in stored.provenance.data]
    if strangers := [path for path in paths if hashes[path] not in expected]:
        found.problems += [
            f"{path} is not the certificate's data: its SHA-256 hash is {hashes[path]}."
            + (f" Give {names[0]}, as it was then." if len(names) == 1 else "")
            for path in strangers
        ]
        return None
    if Counter(hashes.values()) != Counter(expected):
        found.problems.append(
            f"The certificate was made from these files, each once: {', '.join(names)}."
        )
        return None
    if any(Path(source).is_dir() for source in sources):  # A folder says more than its files do.
        ordered = sorted(sources, key=lambda source: expected.index(hashes[expand([source])[0]]))
        if [hashes[path] for path in expand(ordered)] == expected:
            return ordered
    alike: dict[str, list[str]] = {}
    for path in paths:
        alike.setdefault(hashes[path], []).append(path)
    return [alike[sha256].pop(0) for sha256 in expected]


def _compare(stored: Result, fresh: Result, found: Findings) -> None:
    headline = fresh._summary().headline
    evidence = ["evidence"] if stored.format_version == 1 else stored._EVIDENCE
    if differences(stored, fresh, evidence, floor=1e-18):
        found.problems.append(f"The data give other evidence, from which follows: {headline}")
        return
    found.checked.append("The data give the stored evidence.")
    found.unchecked.append("That the losses or predictions in the data came from the model.")
    # Another release may word things differently, and so may this one after files were renamed.
    same_words = is_current(stored) and stored.provenance.data == fresh.provenance.data
    if isinstance(stored, Certificate) and isinstance(fresh, Certificate):
        _compare_figures(stored, fresh, found)
    if isinstance(stored, Leaderboard) and isinstance(fresh, Leaderboard):
        found.problems += differences(stored.scope, fresh.scope, _FIGURES_OF_SCOPE, source="data")
    # A log's model and more may be named by a file beside it, which need not have come along.
    same_words = same_words and (_lacks_summary(stored) or not _lacks_summary(fresh))
    if not differences(stored, fresh, stored._WORDING):
        found.checked.append("The data support the words of the claim.")
    elif same_words:
        found.problems.append(f"The data support another claim: {headline}")
    else:
        found.unchecked.append(f"The words of the claim. These files give today: {headline}")
    for name, theirs in fresh._remarks().items():
        _compare_remarks(_LISTS[name], stored._remarks()[name], theirs, same_words, found)


def _lacks_summary(result: Result) -> bool:
    return any(note.code == "unnamed-model" for note in result.provenance.notes)


def _compare_figures(stored: Certificate, fresh: Certificate, found: Findings) -> None:
    found.problems += differences(stored.scope, fresh.scope, _FIGURES_OF_SCOPE, source="data")
    if stored.format_version == 1 and stored.baseline is None:  # It gave none for large files.
        return
    step = (stored.scope.range[1] - stored.scope.range[0]) / GRID
    if differences(
        stored, fresh, ["baseline"], floor=2 * step if stored.format_version == 1 else 0
    ):
        found.problems.append(f"The data give the baseline {fresh.baseline!r}.")


def _compare_remarks(
    kind: str, ours: Sequence[Remark], theirs: Sequence[Remark], same_words: bool, found: Findings
) -> None:
    lacking, added = [t for t in theirs if t not in ours], [o for o in ours if o not in theirs]
    codes = {remark: remark.code for remark in theirs}  # Format 1 has none.
    added += [one for one in ours if one.code and codes.get(one, one.code) != one.code]
    if same_words:
        found.problems += [f"It lacks {kind}: {remark}" for remark in lacking]
        found.problems += [f"It has {kind} that the data do not give: {remark}" for remark in added]
    else:
        found.unchecked += [f"Why it lacks {kind} that the data give today: {r}" for r in lacking]
        found.unchecked += [f"Whether the data gave {kind} that it has: {r}" for r in added]
