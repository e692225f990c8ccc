"""Running a job and keeping its record: the name, the hashes, and the files under --out."""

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
from pacbayes._results import Leaderboard, Result, annotate


def issued(spec: Spec, source: Callable[[], Source]) -> Result:
    """The job's result, recorded and saved. What is unusable is refused before the long work."""
    check_record(spec)
    return recorded(run(source()), spec)


def check_record(spec: Spec, *replaced: str) -> None:
    """Refuse unusable options, and a folder in which anything but an earlier result would be lost.

    ``replaced`` names the models that the job writes itself.
    """
    check_options(spec)
    _pairs(spec)
    if spec.model_file is not None and not Path(spec.model_file).is_file():
        raise InputError(f"--model-file {spec.model_file} is not a file. Check the path.")
    if spec.out is None:
        return
    out = Path(spec.out)
    nearest = next(path for path in (out, *out.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"--out {out}: {nearest} is not a writable folder. Choose another.")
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
    return result


def _pairs(spec: Spec) -> tuple[tuple[str, str], ...]:
    pairs: dict[str, str] = {}
    for item in spec.meta:
        key, sign, value = item.partition("=")
        if not (key and sign) or pairs.setdefault(key, value) != value:
            raise InputError(f"--meta {item!r} must be KEY=VALUE, with each key given once.")
    return tuple(pairs.items())
