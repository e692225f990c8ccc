"""Bounds on the largest gap, or the least ratio, between two subgroups of one column.

To claim that every gap is small is to claim it of the pair that truly is the farthest apart. So the
side that guards needs no split over the pairs, and the other side does. A pair of proportions or of
means gets one test. Any other pair gets two intervals. docs/proofs.md has the proofs.
"""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from itertools import groupby, product

import numpy as np

from pacbayes._metrics.metric import TRANSFORMS
from pacbayes._numerics import Bools, Floats
from pacbayes._numerics.rounding import SLACK, round_down, round_up
from pacbayes._results.budget import take
from pacbayes._results.evidence import Evidence, SampleEvidence, WeightedEvidence
from pacbayes._results.evidence.blend import proportion
from pacbayes._results.measurement import Measurement
from pacbayes._results.scope import Side
from pacbayes.bounds._contrast import BOX_SHARE, Contrast, Members, largest_contrast
from pacbayes.bounds._proportions import quick_bounds, two_proportions

Limit = Callable[[Measurement, Side], float]

# Below these sizes two intervals are the tighter: plain rows, any other expected weight, and for a
# ratio the expected sum of the scaled values.
_FEWEST_ROWS, _LEAST_WEIGHT, _LEAST_SUM = 100, 200, 50


def by_column(parts: Sequence[Measurement]) -> list[list[Measurement]]:
    return [list(own) for _, own in groupby(parts, lambda part: part.column)]


def worst_limits(delta: float) -> Limit:
    """Limits of which each column's worst holds for all its subgroups."""
    return lambda part, side: part.listed_limit(side, take("", delta, parts=part.columns).each)


def joint_limits(parts: Sequence[Measurement], delta: float) -> Limit:
    """Limits that hold together: delta is split over the columns, and then their subgroups."""
    sizes = {own[0].column: len(own) for own in by_column(parts)}
    share = take("", delta, parts=len(sizes)).each
    return lambda part, side: part.listed_limit(side, share, sizes[part.column])


def observed_spread(parts: Sequence[Measurement], suffix: str) -> float | None:
    """The largest gap, or the least ratio, between two subgroups of one column."""
    columns = [[p.observed for p in own if p.observed is not None] for own in by_column(parts)]
    ends = [(max(own), min(own)) for own in columns if len(own) > 1]
    if suffix == "-ratio":
        return min((_over(*pair) for pair in ends), default=None)
    return max((_minus(*pair) for pair in ends), default=None)


def are_proportions(parts: Sequence[Measurement]) -> bool:
    """Whether the subgroups' counts are independent binomials, by the metric's definition."""
    exact = all(part.method == "clopper-pearson" and part.range == (0, 1) for part in parts)
    return exact and not any(part.listing for part in parts)


def have_one_test(parts: Sequence[Measurement]) -> bool:
    """Whether their gap has a bound of its own, and does not follow from the subgroups' bounds."""
    return are_proportions(parts) or all(part.moments for part in parts)


def spread_limit(parts: Sequence[Measurement], suffix: str, side: Side, delta: float) -> float:
    """A bound on the largest gap, or the least ratio, between two subgroups of one column."""
    guards, ratio = (side == "upper") == (suffix == "-gap"), suffix == "-ratio"
    if not have_one_test(parts):
        half = take("", delta, parts=2).each
        limit = worst_limits(half) if guards else joint_limits(parts, half)
        return spread_from(parts, suffix, side, limit)
    if guards and _lacks_a_pair(parts):
        return 0.0 if ratio else _width(parts[0])
    columns, bounds = by_column(parts), []
    of_column = _of_proportions if are_proportions(parts) else _of_means
    for own in (own for own in columns if len(own) > 1):
        among = own[0].columns if guards else max(len(columns), own[0].columns)
        bounds.append(of_column(own, ratio, guards, delta, among))
    return min([1.0, *bounds]) if ratio else min(max([0.0, *bounds]), _width(parts[0]))


def spread_from(parts: Sequence[Measurement], suffix: str, side: Side, limit: Limit) -> float:
    """The same bound, from limits on the single subgroups."""
    guards = (side == "upper") == (suffix == "-gap")
    first, second = ("upper", "lower") if guards else ("lower", "upper")
    pairs = [(math.inf, 0.0)] if guards and _lacks_a_pair(parts) else [(1.0, 1.0)]
    for own in by_column(parts):
        highs = sorted((limit(part, first), at) for at, part in enumerate(own))  # type: ignore[arg-type]
        lows = sorted((limit(part, second), at) for at, part in enumerate(own))  # type: ignore[arg-type]
        pairs += [(high, low) for (high, i), (low, j) in product(highs[-2:], lows[:2]) if i != j]
    if suffix == "-ratio":
        ratio = min(_over(*pair) for pair in pairs)
        return max(round_down(ratio), 0.0) if guards else min(round_up(ratio), 1.0)
    gap = max(_minus(*pair) for pair in pairs)
    outward = math.nextafter(gap, math.inf if guards else 0.0) if gap else 0.0
    return min(outward, _width(parts[0]))


def _of_proportions(
    parts: Sequence[Measurement], ratio: bool, guards: bool, delta: float, columns: int
) -> float:
    """The bound for one of so many columns, through (1 + high - low)/2 or high/(high + low)."""
    transform = TRANSFORMS[parts[0].transform]

    def combine(first: Floats, second: Floats) -> Floats:
        above, below = transform(first), transform(1 - second)
        scaled: Floats = (above + 1 - below) / 2
        if ratio:
            scaled = (above + 1e-300) / (above + below + 2e-300)
        return scaled * (1 - SLACK) + SLACK

    above, below = ([proportion(getattr(part, s)) for part in parts] for s in ("above", "below"))
    each = take("", delta, parts=columns * (1 if guards else len(parts) * (len(parts) - 1))).each

    def bound(high: int, low: int, floor: float = 0.0) -> float:
        errors, sizes = zip(above[high], below[low], strict=True)
        return two_proportions(errors, sizes, combine, each, floor)

    if guards:
        scaled, ceilings = 0.5, quick_bounds(above, below, combine, each)
        np.fill_diagonal(ceilings, 0.0)
        for pair in np.argsort(-ceilings, axis=None).tolist():
            if ceilings.flat[pair] <= scaled:
                break
            scaled = bound(pair // len(parts), pair % len(parts), scaled)
    else:
        rates = np.array([0.5 if part.observed is None else part.observed for part in parts])
        sizes = np.array([part.n + 1 for part in parts])
        scaled = min(0.5, bound(*_most_promising(rates, (rates * (1 - rates) + 1 / sizes) / sizes)))
    if ratio:
        return round_down((1 - scaled) / scaled) if guards else round_up(scaled / (1 - scaled))
    return _width(parts[0]) * (2 * scaled - 1 if guards else 1 - 2 * scaled)


def _of_means(
    parts: Sequence[Measurement], ratio: bool, guards: bool, delta: float, columns: int
) -> float:
    """The bound for one of so many columns.

    A pair of large subgroups gets one test, and any other pair two intervals. Where the rows leave
    it open which it is, it gets the weaker of the two.
    """
    others = 1 if guards else len(parts) - 1  # The pairs that a subgroup's end serves.
    share = Fraction(1, columns * (1 if guards else len(parts) * others))
    if parts[0].listing is not None:
        share *= Fraction(9, 10) if guards else Fraction(3, 5)
    whole, for_lists = take("", delta, share).each, take("", delta, parts=4 * columns).each
    level, for_sizes = (take("", whole, Fraction(part, 400)).each for part in (390, 1))
    if not guards:
        members, every = _members(parts), np.arange(len(parts))
        squares = members.product(every, every, members.means, members.means)
        pair = _most_promising(members.means, (squares + 1) / (members.weights + 1) ** 2)
        parts = [parts[at] for at in pair]
    members = _members(parts)
    rare = np.array([bool(p.listing and not p.listing.is_common(for_lists)) for p in parts])
    small, large = _sizes(members, ratio, for_sizes)
    small, large = small | rare, large & ~rare
    pairs = ~np.eye(len(parts), dtype=bool) if guards else np.eye(2, k=1, dtype=bool)

    (low, high), name = parts[0].range, parts[0].transform
    contrast = Contrast(
        lambda mean: TRANSFORMS[name](low + mean * (high - low)), ratio, ratio + (name != "none")
    )
    first, second = np.nonzero(pairs & ~small & ~small[:, None])
    bound = largest_contrast(members, first, second, contrast, level)
    levels = np.where(small, others, 1) * round_down(level / 2)
    # Quick ends stand in for Gaffke's until they decide the bound. Beside a rare subgroup, one that
    # may be large has only its side of the box paid for.
    ends, exact = np.where(rare, [[0.0], [1.0]], members.ends(levels)), set[tuple[int, int]]()
    box, boxed = members.ends(level * BOX_SHARE)[:, None], rare[:, None] & ~small
    untested = pairs & ~(large & large[:, None])
    while True:
        lows, highs = np.where(boxed, box, ends[:, None])
        bounds = np.where(untested, contrast.at_most(highs.T, lows), -np.inf)
        deciding = set(zip((1, 0), divmod(int(bounds.argmax()), len(parts)), strict=True))
        if deciding <= exact or bounds.max() <= bound:
            break
        for end, at in deciding - exact:
            own = for_lists if rare[at] else float(levels[at])
            ends[end, at] = _end(parts[at], own, upper=bool(end), listed=rare[at])
        exact |= deciding
    bound = max(bound, float(bounds.max()))
    if ratio:
        return (round_down(1 / bound) if bound < 1e100 else 0.0) if guards else round_up(bound)
    return bound if guards else -bound


def _sizes(members: Members, ratio: bool, delta: float) -> tuple[Bools, Bools]:
    """Which subgroups surely are small, and which large. A sum misleads with the chance delta."""
    nats = -math.log(delta)

    def against(sums: Floats, least: int) -> Bools:  # Bernstein's inequality.
        reach = math.sqrt(2 * least * nats)
        return np.array([sums < least - reach, sums > least + reach + nats])

    small, large = against(members.weights, _LEAST_WEIGHT)
    if members.rows is None and not members.shared:
        large = members.weights.round() >= _FEWEST_ROWS
        small = ~large
    below, above = against(members.totals[:, 0], _LEAST_SUM)
    return (small | below, large & above) if ratio else (small, large)


def _end(part: Measurement, delta: float, *, upper: bool, listed: bool) -> float:
    """An upper or a lower bound on the scaled mean."""
    if (evidence := part.above if upper else part.below) is None:
        bound = 1.0
    elif part.listing and listed:
        bound = part.listing.bound(evidence, part.method, delta)
    else:
        bound = evidence.prove(part.method, delta).bound
    return bound if upper else 1 - bound


def _members(parts: Sequence[Measurement]) -> Members:
    """The subgroups' sums as arrays."""
    places = {part.subgroup: at for at, part in enumerate(parts)}
    totals, blurs = np.zeros((len(parts), 2)), np.zeros((len(parts),) * 2)
    products = np.zeros((*blurs.shape, 2, 2))
    for at, part in enumerate(parts):
        assert part.moments is not None
        totals[at], products[at, at].flat = part.moments.totals, part.moments.squares
        for overlap in part.moments.overlaps:
            if (other := places.get(overlap.subgroup, at)) != at:
                products[at, other].flat = products[other, at].T.flat = overlap.products
                blurs[at, other] = blurs[other, at] = overlap.blur
    weighted = any(isinstance(part.above, WeightedEvidence) for part in parts)
    rows = np.array([float(part.n) for part in parts]) if weighted else None
    return Members(
        totals=totals,
        products=products,
        blurs=blurs,
        least=np.array([1 - _greatest(part.below) for part in parts]),
        most=np.array([_greatest(part.above) for part in parts]),
        shared=bool(parts[0].listing),
        rows=rows,
    )


def _greatest(evidence: Evidence | None) -> float:
    """At least the greatest value of any observation that has some weight."""
    if isinstance(evidence, WeightedEvidence):
        return float(np.max(evidence.bad / np.add(evidence.bad, evidence.good).clip(1)))
    return evidence.levels[-1] / evidence.grid if isinstance(evidence, SampleEvidence) else 1.0


def _most_promising(means: Floats, variances: Floats) -> tuple[int, int]:
    """The pair whose first mean is likely to be shown the farthest below its second."""
    promises = means - means[:, None] + 2 * np.sqrt(variances + variances[:, None])
    np.fill_diagonal(promises, np.inf)
    high, low = divmod(int(promises.argmin()), len(means))
    return low, high


def _lacks_a_pair(parts: Sequence[Measurement]) -> bool:
    """A column with one subgroup shows nothing of a gap."""
    return any(len(own) < 2 for own in by_column(parts))


def _width(part: Measurement) -> float:
    return part.ends[1] - part.ends[0]


def _over(high: float, low: float) -> float:
    return 1.0 if high <= low else low / high  # Two rates of 0 are alike.


def _minus(first: float, second: float) -> float:
    return 0.0 if first == second else first - second  # Two infinite quantiles show no gap.
