"""Each subgroup's sums for a gap or a ratio, with what it has in common with the others."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from pacbayes._claims.counted import Counted
from pacbayes._claims.observe import Measure
from pacbayes._claims.tally import MOMENTS, Part, by_group
from pacbayes._data.labels import factorise, joined
from pacbayes._data.prepare import Subgroup
from pacbayes._results.audit.spreads import are_proportions
from pacbayes._results.measurement import Measurement, Moments, Overlap

_NOTHING = Moments(totals=(0.0, 0.0), squares=(0.0, 0.0, 0.0, 0.0))


def with_moments(
    measurements: Sequence[Measurement], counted: Counted, keys: dict[str, Subgroup], handful: int
) -> list[Measurement]:
    """The measurements, with ``moments`` wherever a gap of means can have one test.

    The design decides that, and never the values. ``keys`` has each subgroup by its name.
    """
    done: list[Measurement] = []
    measures = {(measure.family, measure.name): measure for measure in counted.measures}
    for (name, column), alike in groupby(measurements, lambda m: ((m.family, m.metric), m.column)):
        parts, measure = list(alike), measures[name]
        if column is None or not _has_one_test(measure, parts, counted):
            done += parts
        elif parts[0].listing is None:
            done += (_of_rows(p, counted.tally[keys[str(p.subgroup)]]) for p in parts)
        else:
            shown = {str(p.subgroup): keys[str(p.subgroup)] for p in parts if p.above is not None}
            moments = _of_shared(shown, measure, counted, handful) if shown else {}
            done += (replace(p, moments=moments.get(str(p.subgroup), _NOTHING)) for p in parts)
    return done


def _has_one_test(measure: Measure, parts: Sequence[Measurement], counted: Counted) -> bool:
    spec, first = counted.spec, parts[0]
    if not measure.is_mean or measure.support or measure.takes_whole_groups(spec) or spec.policy:
        return False
    if first.method not in ("gaffke", "clopper-pearson") or spec.missing == "worst":
        return False
    if not np.isfinite(first.ends).all() or are_proportions(parts):
        return False
    if first.listing is None:
        return True
    matched = _keeps_groups(counted) if spec.groups else spec.missing == "refuse"
    return matched and not first.listing.shifts


def _keeps_groups(counted: Counted) -> bool:
    """Whether no question joins two groups that some subgroup takes for independent."""
    if not counted.subject.questions:
        return True
    labels = [sums.labels for part in counted.tally.values() for sums in part.groups.values()]
    return len(factorise(joined(labels))[1]) == counted.whole.n


def _of_rows(measurement: Measurement, part: Part) -> Measurement:
    """Independent rows have no overlaps."""
    if measurement.above is None:
        return replace(measurement, moments=_NOTHING)
    bad, good, *squares = part.summaries[measurement.metric, MOMENTS][None].tolist()
    return replace(measurement, moments=Moments(totals=(bad, good), squares=tuple(squares)))


def _of_shared(
    keys: dict[str, Subgroup], measure: Measure, counted: Counted, handful: int
) -> dict[str, Moments]:
    """Of subgroups whose observations are the same groups or questions, matched by their labels."""
    from scipy.sparse import csr_array

    names = list(keys)
    parts = [counted.tally[key] for key in keys.values()]
    sums = [part.questions or part.groups[None] for part in parts]
    masses = [by_group(own, measure, counted.spec).masses for own in sums]
    # For each subgroup, three rows over the observations: the two masses, and whether it has any.
    bad, good = np.hstack(masses)
    members = np.repeat(np.arange(len(sums)), [len(own.labels) for own in sums])
    codes = factorise(joined([own.labels for own in sums]))[0]
    places = np.concatenate([3 * members + row for row in range(3)]), np.tile(codes, 3)
    table = csr_array((np.concatenate([bad, good, bad + good > 0]), places))
    products = (table @ table.T).toarray().reshape(len(sums), 3, -1, 3).transpose(0, 2, 1, 3)
    common, exact = products[..., 2, 2], products[..., :2, :2].reshape(len(sums), -1, 4)
    apart = np.diag(common) - common
    few = np.any([(count > 0) & (count < handful) for count in (common, apart, apart.T)], axis=0)
    stored = np.where(few[..., None], exact * (1 + 1e-13) // handful * handful, exact).tolist()

    def overlap(at: int, other: int) -> Overlap:
        blur = handful if few[at, other] else 0
        return Overlap(subgroup=names[other], products=tuple(stored[at][other]), blur=blur)

    return {
        name: Moments(
            totals=tuple(masses[at].sum(axis=1).tolist()),
            squares=tuple(exact[at, at].tolist()),
            overlaps=tuple(overlap(at, other) for other in range(at) if common[at, other]),
        )
        for at, name in enumerate(names)
    }
