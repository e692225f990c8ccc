"""Checking a stored result: against its own evidence, its data, its model and its page."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pacbayes._errors import InputError
from pacbayes._files import CERTIFICATE_FILE, REPORT_FILE, is_own_page, sha256_of_file
from pacbayes._monitor.state import NewerFormatError, load_history
from pacbayes._results import Result, disagreements
from pacbayes._results.formats import FORMAT_VERSION
from pacbayes._results.storage import is_page_of, load_result, models_beside, result_file
from pacbayes._results.verify import Findings, differences, is_current
from pacbayes._terminal import printable

_UNSIGNED = (
    "Who issued it, or that nobody rewrote it consistently: it is not signed.",
    "The name of the release, the date, the seed, the names of the files, and any name, metadata "
    "and requirements that the issuer chose.",
)
_FIGURES = ("population", "clipped", "charged", "dropped", "max_weight", "max_group_size", "where")
# Notes on what else a folder held, and on thresholds, which a recipe has settled.
_NOT_REPEATED = ("other-files", "empty-parts", "same-threshold", "default-threshold")
_LISTS = {
    "warnings": "a warning",
    "checked": "a test",
    "declared": "an assumption",
    "notes": "a note",
}


@dataclass(frozen=True)
class Verification:
    """What `verify` found. It is true if there are no ``problems``.

    ``checked`` and ``unchecked`` say, in sentences, what it could and could not confirm.
    """

    __module__ = "pacbayes"

    problems: tuple[str, ...]
    checked: tuple[str, ...]
    unchecked: tuple[str, ...]

    @property
    def ok(self) -> bool:
        return not self.problems

    def __bool__(self) -> bool:
        return self.ok

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds plain text, and no private class."""
        return type(self), tuple(tuple(map(str, lines)) for lines in vars(self).values())

    def __str__(self) -> str:
        lists = {"Checked:": self.checked, "What verify cannot check:": self.unchecked}
        if self.problems:
            lists = {"FAILED: this certificate does not hold up.": self.problems}
        return "\n\n".join(listed(lists))


def listed(lists: Mapping[str, Sequence[str]]) -> list[str]:
    """Each list that has items as text, under its title."""
    lines = ([title, *map(printable, items)] for title, items in lists.items() if items)
    return ["\n  - ".join(block) for block in lines]


def verify(result_or_path: Any, data: Any = None, *, model_file: Any = None) -> Verification:
    """Recompute a certificate, an audit or a leaderboard from its evidence.

    Parameters
    ----------
    result_or_path : a result, its JSON file, or the folder that holds that file
    data : optional
        For a result of a command: its files, patterns or folders. They must have the recorded
        hashes, and give the same result again. For a result of `certify`: the losses; of `compare`
        or `audit`: the first two arguments and any baseline, as a tuple. These must have the
        recorded hash.
    model_file : path, optional
        It must have the recorded hash. By default, a model beside the result's file is checked.

    Examples
    --------
    >>> from pacbayes import certify
    >>> verify(certify([0, 0, 1], loss_range=(0, 1)), data=[0, 0, 1]).ok
    True
    """
    if isinstance(result_or_path, Result):
        return verify_result(result_or_path, data, model_file)
    if not isinstance(result_or_path, str | os.PathLike):
        raise InputError("verify takes a certificate, an audit, a leaderboard, or the path of one.")
    return verify_result(load_result(path := Path(result_or_path)), data, model_file, path)


def verify_result(stored: Result, data: Any, model: Any, path: Path | None = None) -> Verification:
    """`verify` for a result that was opened. With its ``path``, the files beside it count too."""
    found = Findings(problems=disagreements(stored))
    found.checked.append(
        "The bounds, the claims, the verdict and the shares of delta follow from its evidence."
    )
    sources = data if isinstance(data, list | tuple) else [data]
    if data is None:
        found.without_data(" Pass --data FILE to check that." * bool(stored.provenance.recipe))
    elif all(isinstance(source, str | os.PathLike) for source in sources):
        _check_files(stored, list(map(str, sources)), found)
    else:
        _check_values(stored, data, found)
    if model is None:
        _check_model(stored, models_beside(path) if path else [], "beside the certificate", found)
    else:
        _check_model(stored, [Path(model)], "file", found)
    if path is not None and not found.problems:
        _check_monitor(result_file(path), stored, found)
        page = result_file(path).with_name(REPORT_FILE)
        beside = result_file(path).name == CERTIFICATE_FILE and is_own_page(page)
        if beside and not is_page_of(page, stored):
            found.problems.append(f"{page} is the page of another result. Run pacbayes report.")
    unchecked = (*found.unchecked, *_UNSIGNED, *stored.assumptions.declared)
    checked = () if found.problems else tuple(found.checked)
    return Verification(tuple(found.problems), checked, unchecked)


def _check_model(stored: Result, models: list[Path], place: str, found: Findings) -> None:
    """One of the models must have the recorded hash."""
    if stored.provenance.weights_sha256:
        found.unchecked.append("The weights' hash: compare it with pacbayes.torch.weights_sha256.")
    if (expected := stored.provenance.model_sha256) is None:
        found.unchecked.append("Which model it is about: it records no model's hash.")
    elif not models:
        found.unchecked.append("The model's hash: no model file was found. Pass --model-file.")
    elif expected in map(sha256_of_file, models):
        found.checked.append(f"The model {place} has the recorded SHA-256 hash.")
    else:
        found.problems.append(f"The model {place} is another: its hash differs.")


def _check_files(stored: Result, sources: list[str], found: Findings) -> None:
    """Compare the hashes, and then, if there is a recipe, all that it gives."""
    if not stored.provenance.data:
        raise InputError(
            "This certificate was not made from a file, so it records no file's hash. Leave --data "
            "out, or in Python pass the values to pacbayes.verify."
        )
    if (paths := _matched(stored, sources, found)) is None:
        return
    found.checked.append("The data have the recorded SHA-256 hash.")
    if (spec := stored.provenance.recipe) is None:
        found.without_data()
        return

    def replayed(**changes: Any) -> Result:
        from pacbayes._claims.run import run
        from pacbayes._load.files import file_source

        return run(file_source(paths, replace(spec, **changes), replay=True))

    found.unchecked.append("That the losses or predictions in the data came from the model.")
    if stored.format_version != FORMAT_VERSION:
        from pacbayes._legacy.replay import compare

        compare(stored, replayed, found)
        return
    try:
        _compare(stored, replayed(), found)
    except InputError as error:
        found.problems.append(f"The certificate's recipe does not work on the data. {error}")


def _compare(stored: Result, fresh: Result, found: Findings) -> None:
    headline = fresh._summary().headline
    if differences(stored, fresh, stored._EVIDENCE, floor=1e-12):
        found.problems.append(f"The data give other evidence, from which follows: {headline}")
        return
    found.checked.append("The data give the stored evidence.")
    found.problems += differences(stored._population, fresh._population, _FIGURES, source="data")
    found.problems += differences(stored, fresh, stored._FIGURES, source="data")
    # Another release may word things differently, and so may this one after files were renamed, or
    # without the summary beside a log, which is often all that names its model.
    same_words = is_current(stored) and stored.provenance.data == fresh.provenance.data
    unnamed = [any(n.code == "unnamed-model" for n in r.provenance.notes) for r in (stored, fresh)]
    doubts = found.problems if same_words and unnamed != [False, True] else found.unchecked
    if differences(stored, fresh, stored._WORDING):
        doubts.append(f"The words of the claim. The data support another claim: {headline}")
    else:
        found.checked.append("The data support the words of the claim.")
    for name, theirs in fresh._remarks().items():
        ours, given = (
            {(r.code, r): r for r in rs if r.code not in _NOT_REPEATED}
            for rs in (stored._remarks()[name], theirs)
        )
        doubts += [f"It lacks {_LISTS[name]}: {r}" for key, r in given.items() if key not in ours]
        # A guess leaves its note only once: the recipe has settled it.
        (found.unchecked if name == "notes" else doubts).extend(
            f"It has {_LISTS[name]} that the data do not give: {remark}"
            for key, remark in ours.items()
            if key not in given
        )


def _check_values(stored: Result, data: Any, found: Findings) -> None:
    from pacbayes._load.arrays import fingerprint_of

    if stored.provenance.data_hash is None:
        raise InputError("This result records no hash of values. Give its files, or no data.")
    if fingerprint_of(data).digest() == stored.provenance.data_hash:
        found.checked.append("The values have the recorded hash.")
    else:
        found.problems.append("These are not the certificate's values: their hash differs.")
    found.without_data()


def _matched(stored: Result, sources: list[str], found: Findings) -> Sequence[str] | None:
    """The files of the sources, in the order of the recorded ones, if they are those files."""
    from pacbayes._read import expand

    if "-" in (paths := expand(sources)):
        raise InputError("--data needs a file. Save standard input to one first.")
    alike: dict[str, list[str]] = {}
    for path in paths:
        alike.setdefault(sha256_of_file(Path(path)), []).append(path)
    files = stored.provenance.data
    matched = [alike[file.sha256].pop(0) for file in files if alike.get(file.sha256)]
    if len(matched) == len(files) == len(paths):
        return matched
    names = ", ".join(file.name for file in files)
    found.problems.append(f"These are not the certificate's data. Give {names}, each once.")
    for sha256, others in alike.items():
        found.problems += [f"{path} is another: its SHA-256 hash is {sha256}." for path in others]
    return None


def _check_monitor(path: Path, stored: Result, found: Findings) -> None:
    """An alarm is reported, and is no fault of the files."""
    try:
        history = load_history(path, stored)
    except NewerFormatError:
        raise
    except InputError as error:
        found.problems.append(str(error))
        return
    if history is not None:
        from pacbayes._report.monitor import summary

        found.checked.append(
            f"Its monitor belongs to it, and agrees with its log (batches: {len(history.log):,}). "
            f"{summary(history).headline}"
        )
        found.unchecked.append(
            "That the monitor's evidence came from its batches. To check that, give them to "
            "pacbayes monitor again, on a copy of the result."
        )
