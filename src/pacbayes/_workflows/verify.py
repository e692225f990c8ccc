"""Checking a stored result: against its own evidence, its data and its model."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pacbayes._errors import InputError
from pacbayes._files import MODEL_FILES, sha256_of_file
from pacbayes._results import Certificate, Result, disagreements
from pacbayes._results.storage import load_result, models_beside, result_file
from pacbayes._results.verify import Findings
from pacbayes._terminal import printable
from pacbayes._workflows.monitoring.store import check_monitor

_UNSIGNED = (
    "Who issued it, or that nobody rewrote it consistently: it is not signed.",
    "The name of the release, the date, the seed, the names of the files, and any name, metadata "
    "and requirements that the issuer chose.",
)
_POOLED_AS_RANDOM = (
    "Format 1 bounds pooled tasks as if each row's task were drawn at random. If the tasks' sizes "
    "were fixed, certify the data again."
)


@dataclass(frozen=True)
class Verification:
    """What `verify` found. It is true if there are no ``problems``.

    ``checked`` and ``unchecked`` say, in sentences, what it could and could not confirm.
    """

    problems: tuple[str, ...]
    checked: tuple[str, ...]
    unchecked: tuple[str, ...]

    @property
    def ok(self) -> bool:
        return not self.problems

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        lists = {"Checked:": self.checked, "What verify cannot check:": self.unchecked}
        if self.problems:
            lists = {"FAILED: this certificate does not hold up.": self.problems}
        return "\n\n".join(
            "\n".join([title, *(f"  - {printable(item)}" for item in items)])
            for title, items in lists.items()
        )


def verify(result_or_path: Any, data: Any = None, *, model_file: Any = None) -> Verification:
    """Recompute a certificate, an audit or a leaderboard from its evidence.

    Parameters
    ----------
    result_or_path : a result, its JSON file, or the folder that holds that file
    data : optional
        For a result of a command: its files, patterns or folders. They must have the recorded
        hashes, and give the same result again. For a result of `certify`: the losses; of `compare`
        or `audit`: the first two arguments, as a tuple. These must have the recorded hash.
    model_file : path, optional
        It must have the recorded hash. By default, a model beside the result's file is checked.

    Examples
    --------
    >>> from pacbayes import certify
    >>> verify(certify([0, 0, 1], loss_range=(0, 1)), data=[0, 0, 1]).ok
    True
    """
    named = [] if model_file is None else [Path(model_file)]
    if isinstance(result_or_path, Result):
        return verify_result(result_or_path, data, named)
    if not isinstance(result_or_path, str | os.PathLike):
        raise InputError("verify takes a certificate, an audit, a leaderboard, or the path of one.")
    path = Path(result_or_path)
    return verify_result(load_result(path), data, named or models_beside(path), path)


def verify_result(
    stored: Result, data: Any, models: list[Path], path: Path | None = None
) -> Verification:
    """`verify`, where one of ``models`` must have the recorded hash. ``path`` is the result's."""
    found = Findings(problems=disagreements(stored))
    found.checked.append(
        "The bounds, the claims, the verdict and the shares of delta follow from its evidence."
    )
    if data is None:
        hint = " Pass --data FILE to check that." if stored.provenance.recipe else ""
        found.without_data(hint)
    else:
        from pacbayes._workflows.recheck import recheck

        recheck(stored, data, found)
    _check_model(stored, models, found)
    if path is not None and not found.problems:
        check_monitor(result_file(path), stored, found)
    if isinstance(stored, Certificate) and stored.scope.pooled and stored.format_version == 1:
        found.unchecked.append(_POOLED_AS_RANDOM)
    unchecked = (*found.unchecked, *_UNSIGNED, *stored.assumptions.declared)
    return Verification(
        tuple(found.problems), () if found.problems else tuple(found.checked), unchecked
    )


def _check_model(stored: Result, models: list[Path], found: Findings) -> None:
    if stored.provenance.weights_sha256:
        found.unchecked.append("The weights' hash: compare it with pacbayes.torch.weights_sha256.")
    expected = stored.provenance.model_sha256
    place = (
        "file" if {model.name for model in models} - set(MODEL_FILES) else "beside the certificate"
    )
    if expected is None:
        found.unchecked.append("Which model it is about: it records no model's hash.")
    elif not models:
        found.unchecked.append(
            "The model's hash: there is no model file beside the certificate. Pass --model-file."
        )
    elif expected in map(sha256_of_file, models):
        found.checked.append(f"The model {place} has the recorded SHA-256 hash.")
    else:
        found.problems.append(f"The model {place} is another: its hash differs.")
