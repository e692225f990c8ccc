"""Running a job and keeping its record: the name, the hashes, --out and --junit."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

from pacbayes._claims.run import run
from pacbayes._claims.supported import check_options
from pacbayes._data.spec import Spec
from pacbayes._errors import InputError
from pacbayes._files import (
    CERTIFICATE_FILE,
    MODEL_FILES,
    MONITOR_FILE,
    PLOT_FILE,
    REPORT_FILE,
    holds_a_result,
    is_own_page,
    sha256_of_file,
    write_files,
)
from pacbayes._load.source import Source
from pacbayes._results import Leaderboard, Result, annotate, exports


def issued(spec: Spec, source: Callable[[], Source]) -> Result:
    """The job's result, recorded and saved. What is unusable is refused before the long work."""
    check_record(spec)
    return recorded(run(source()), spec)


def check_record(spec: Spec, *replaced: str) -> None:
    """Refuse unusable options, and a folder in which anything but an earlier result would be lost.

    ``replaced`` names the models that the job writes itself.
    """
    if spec.junit is not None:
        _clear_junit(Path(spec.junit))
    check_options(spec)
    _pairs(spec)
    if spec.model_file is not None and not Path(spec.model_file).is_file():
        raise InputError(f"--model-file {spec.model_file} is not a file. Check the path.")
    if spec.out is None:
        return
    out = Path(spec.out)
    _check_folder(out, f"--out {out}")
    ours, loss = holds_a_result(out), "a model that would lose its certificate"
    losses = {
        MONITOR_FILE: "a monitor, whose result must stay as it is",
        CERTIFICATE_FILE: "" if ours else "a file that is no result of pacbayes",
        REPORT_FILE: "" if is_own_page(out / REPORT_FILE) else "a page that pacbayes did not write",
    } | {name: "" if ours and name in replaced else loss for name in MODEL_FILES}
    if spec.job == "leaderboard" and not is_own_page(out / PLOT_FILE):
        losses[PLOT_FILE] = "a plot that pacbayes did not write"
    for name, loss in losses.items():
        if loss and (out / name).exists():
            raise InputError(f"{out} holds {name}, {loss}. Choose another --out.")


def _check_folder(folder: Path, flag: str) -> None:
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"{flag}: {nearest} is not a writable folder. Choose another.")


def _clear_junit(path: Path) -> None:
    """Remove an earlier run's cases, which would pass for those of a run that is refused."""
    if path.suffix.lower() != ".xml":
        raise InputError(f"--junit {path} is no name for an XML file. End it in .xml.")
    _check_folder(path.parent, f"--junit {path}")
    if path.exists():
        start = exports.JUNIT_START.encode()
        if not (path.is_file() and start.startswith(path.read_bytes()[: len(start)])):
            raise InputError(f"--junit {path} was not written by pacbayes. Choose another name.")
        path.unlink()


def recorded(result: Result, spec: Spec, files: Mapping[str, bytes] | None = None) -> Result:
    """The result with the user's record.

    Under --out it is saved, with its page and any ``files``.
    """
    if spec.model_file is not None:
        result = annotate(result, model_sha256=sha256_of_file(Path(spec.model_file)))
    result = annotate(result, strict=spec.strict, name=spec.name, meta=_pairs(spec))
    if spec.out is not None:
        from pacbayes._report import plot, render

        written = {REPORT_FILE: render(result), CERTIFICATE_FILE: result.to_json()}
        written |= {PLOT_FILE: plot(result)} if isinstance(result, Leaderboard) else {}
        write_files(Path(spec.out), {**(files or {}), **written})
        if PLOT_FILE not in written and is_own_page(stale := Path(spec.out, PLOT_FILE)):
            stale.unlink()
    if spec.junit is not None:
        write_files((path := Path(spec.junit)).parent, {path.name: exports.junit(result)})
    return result


def _pairs(spec: Spec) -> tuple[tuple[str, str], ...]:
    pairs: dict[str, str] = {}
    for item in spec.meta:
        key, sign, value = item.partition("=")
        if not (key and sign) or pairs.setdefault(key, value) != value:
            raise InputError(f"--meta {item!r} must be KEY=VALUE, with each key given once.")
    return tuple(pairs.items())
