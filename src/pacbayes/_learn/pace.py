"""Progress through work that is nested in other people's code, such as a Pipeline's last step."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel

from pacbayes._terminal import progress

# Advances the bar by a share of the innermost open part. Other threads and processes see no bar.
_advance: ContextVar[Callable[[float], None]] = ContextVar("advance", default=lambda share: None)


@contextmanager
def shown(label: str, wanted: bool = True) -> Iterator[None]:
    """Draw a bar for the parts inside, if standard error is a terminal."""
    if not wanted:
        yield
        return
    with progress(label, 1.0) as advance, _reporting_to(advance), part(1.0):
        yield


@contextmanager
def part(share: float) -> Iterator[None]:
    """The work inside is this share of the part around it. The parts inside divide it further."""
    outer, left = _advance.get(), 1.0

    def advance(step: float) -> None:
        nonlocal left
        step = min(step, left)
        left -= step
        outer(step * share)

    with _reporting_to(advance):
        yield
    advance(left)


def in_parallel(
    jobs: Iterable[Any], sizes: Sequence[int], n_jobs: int | None, **options: Any
) -> list[Any]:
    """The results of joblib's jobs. Each is a part as large as its size."""
    one_by_one = get_active_backend(**options)[0].supports_return_generator
    parallel = Parallel(n_jobs, return_as="generator" if one_by_one else "list", **options)
    pending, results, total = iter(parallel(jobs)), [], sum(sizes)
    for size in sizes:
        with part(size / total):
            results.append(next(pending))
    return [*results, *pending]  # None is left, but joblib must be read to its end.


@contextmanager
def _reporting_to(advance: Callable[[float], None]) -> Iterator[None]:
    token = _advance.set(advance)
    try:
        yield
    finally:
        _advance.reset(token)
