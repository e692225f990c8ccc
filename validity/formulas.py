"""Every function of `pacbayes.bounds`: exactly at small n, and on pure noise."""

import inspect
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from pacbayes import bounds
from pacbayes._numerics import Bools, Floats, Ints
from validity.checks import Check, Outcome
from validity.laws import LAWS, SMALL_LAWS, Law, bernoulli
from validity.limits import VARIANTS, Limit

Bound = Callable[..., Floats]

_CONSTANTS = {"xi", "c_n", "xi_lower", "xi_upper"}
BOUNDS: dict[str, Bound] = {
    name: getattr(bounds, name) for name in bounds.__all__ if name not in _CONSTANTS
}
_DELTAS = (0.2, 0.05)
_HYPOTHESES = 1000


def checks() -> Iterator[Check]:
    for name, bound in BOUNDS.items():
        wanted = inspect.signature(bound).parameters
        for law in LAWS:
            if (name == "clopper_pearson" or name.startswith("vote")) and not law.is_binary:
                continue
            if law in SMALL_LAWS:
                yield enumerated(name, law)
            if "kl_div" in wanted:
                yield on_noise(name, law)
    for name in ("anytime_kl", "coin_betting", "anytime_betting"):
        yield looking_again(name)


def enumerated(name: str, law: Law, bound: Bound | None = None) -> Check:
    """The exact miss rates for one fixed hypothesis."""

    def measure(_: np.random.Generator, effort: int) -> Iterator[Outcome]:
        sizes = [2, 5] if effort == 1 else [2, 3, 5, 8, 13, 21]
        sizes += [20 * min(effort, 7)] if len(law.values) == 2 else []
        for n in sizes:
            counts, chances = law.every_sample(n)
            for delta in _DELTAS[: 1 if effort == 1 else None]:
                yield Outcome(_misses(name, bound, law, counts, 0.0, delta) @ chances, delta)

    return Check(name, law.name, measure)


def on_noise(name: str, law: Law, bound: Bound | None = None) -> Check:
    """Many hypotheses that are all equally good, with the posterior on the luckiest."""

    def measure(rng: np.random.Generator, effort: int) -> Iterator[Outcome]:
        runs, delta = 25 * effort, 0.2
        counts = rng.multinomial(300, law.chances, (runs, _HYPOTHESES // len(law.values) * 2))
        luckiest = counts[np.arange(runs), _observed(name, law, counts).argmin(axis=1)]
        misses = _misses(name, bound, law, luckiest, np.log(counts.shape[1]), delta)
        yield Outcome(misses.mean(axis=1), delta, runs)

    return Check(name, f"the luckiest of many, {law.name}", measure)


def looking_again(name: str, bound: Bound | None = None) -> Check:
    """The exact chance that the bound ever misses, when it is taken after every row."""
    law, delta = bernoulli(0.3), 0.1

    def misses(errors: int, n: int) -> Bools:
        return _misses(name, bound, law, np.array([[n - errors, errors]]), 0.0, delta)[:, 0]

    def measure(_: np.random.Generator, effort: int) -> Iterator[Outcome]:
        # For each variant: the chances of each count of errors with no miss so far, and the least
        # count that does not miss.
        alive, safe_from = [np.ones(1)] * len(VARIANTS), [0] * len(VARIANTS)
        for n in range(2, 25 * min(effort, 20)):
            for index in range(len(VARIANTS)):
                while len(alive[index]) <= n:
                    alive[index] = np.convolve(alive[index], law.chances)
                while safe_from[index] <= n and misses(safe_from[index], n)[index]:
                    safe_from[index] += 1
                alive[index][: safe_from[index]] = 0
        yield Outcome(1 - np.sum(alive, axis=1), delta)

    return Check(name, f"a look after every row, {law.name}", measure)


def _observed(name: str, law: Law, counts: Ints) -> Floats:
    return law.statistics(counts)["sample_variance" if name.startswith("variance") else "risk"]


def _misses(
    name: str, bound: Bound | None, law: Law, counts: Ints, kl_div: float, delta: float
) -> Bools:
    """Variants by samples. Without a ``bound``, it is the package's of that name."""
    taken = partial(_taken, name, bound or BOUNDS[name], law, counts, kl_div)
    limit = Limit(_observed(name, law, counts), taken(delta), taken(4 * delta))
    return limit.misses(law.variance if name.startswith("variance") else law.mean)


def _taken(name: str, bound: Bound, law: Law, counts: Ints, kl_div: float, delta: float) -> Floats:
    """In a vote, half of the weight errs on each row that it gets wrong: its bounds are sharp."""
    risk, n = _observed(name, law, counts), counts.sum(axis=-1)
    vote = {"risk": risk / 2, "tandem": risk / 4, "overlap": n} if name.startswith("vote") else {}
    return law.apply(bound, counts, kl_div=kl_div, delta=delta, **vote)
