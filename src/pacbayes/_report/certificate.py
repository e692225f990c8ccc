"""The charts on a certificate's page."""

import math
from dataclasses import dataclass
from typing import Any

from pacbayes._results import Certificate
from pacbayes._results.certificate import observed

_FACTORS = (2, 4, 10)


@dataclass(frozen=True)
class _Bar:
    """A labelled figure, with its length as a percentage of the chart."""

    label: str
    figure: str
    length: float
    strong: bool = False
    start: float = 0.0


def contents(certificate: Certificate) -> dict[str, Any]:
    """What the template needs."""
    return {
        "scope": certificate.scope,
        "comparison": _comparison(certificate),
        "histogram": _histogram(certificate),
        "margin": f"{abs(certificate.bound - certificate.empirical):.3g}",
        "parts": _parts(certificate),
        "forecasts": _forecasts(certificate),
    }


def _comparison(certificate: Certificate) -> list[_Bar]:
    scope, bound = certificate.scope, certificate.bound
    limit = "at most" if certificate.side == "upper" else "at least"
    rows = [
        ("Observed", observed(certificate, certificate.empirical), certificate.empirical),
        (f"Certified: {limit}", scope.digits(bound, certificate.empirical), bound),
    ]
    if (baseline := certificate.baseline) is not None:
        rows.append(("A constant predictor", observed(certificate, baseline), baseline))
    origin = min(max(0.0, scope.range[0]), scope.range[1])  # The bars start at 0 if they can.
    ends = [origin, *(value for *_, value in rows)]
    unit = 100 / (max(ends) - min(ends) or 1.0)
    return [
        _Bar(label, figure, unit * abs(x - origin), at == 1, unit * (min(x, origin) - min(ends)))
        for at, (label, figure, x) in enumerate(rows)
    ]


def _histogram(certificate: Certificate) -> dict[str, Any] | None:
    profile, scope = certificate.profile, certificate.scope
    if profile is None or not any(profile.counts):
        return None
    ends, counts = [scope.value(profile.low), scope.value(profile.high)], list(profile.counts)
    if scope.side == "lower":
        ends, counts = ends[::-1], counts[::-1]
    width = ends[1] - ends[0]
    decimals = 2 - math.floor(math.log10(width)) if width > 0 else 0

    def at(share: float) -> str:
        return f"{round(ends[0] + share * width, decimals) + 0.0:.15g}"

    bars = [
        _Bar(
            f"{at(index / len(counts))} to {at((index + 1) / len(counts))}",
            f"{count:,}",
            100 * count / max(counts),
        )
        for index, count in enumerate(counts)
    ]
    ticks = [at(quarter / 4) for quarter in range(5)]
    return {"bars": bars, "ticks": ticks, "tallest": max(counts)}


def _parts(certificate: Certificate) -> list[_Bar]:
    low, high = certificate.scope.range
    parts = margin_parts(certificate)
    total = sum(size for _, size in parts)
    return [_Bar(label, f"{size * (high - low):.3g}", 100 * size / total) for label, size in parts]


def _forecasts(certificate: Certificate) -> list[tuple[str, str]]:
    scope, empirical = certificate.scope, certificate.empirical
    rows = [(f"{certificate.n:,} (now)", scope.digits(certificate.bound, empirical))]
    for factor in _FACTORS:
        if certificate.n * factor <= getattr(certificate.evidence, "size", 2**53):
            loss = certificate.evidence.forecast(certificate.method, certificate.delta, factor)
            bound = scope.bound(loss)
            rows.append((f"{certificate.n * factor:,}", scope.digits(bound, empirical)))
    return rows


def margin_parts(certificate: Certificate) -> list[tuple[str, float]]:
    """Labelled parts of the margin on [0, 1]: how far the bound falls as each cause is removed."""
    finding = certificate.evidence.prove(certificate.method, certificate.delta)
    parts, level = [], finding.bound
    for label, lower in certificate.evidence.causes(finding, certificate.delta):
        lower = min(max(lower, finding.empirical), level)
        parts.append((label, level - lower))
        level = lower
    return [(label, size) for label, size in reversed(parts) if size > 1e-9 * finding.bound]
