"""Where a bound's margin comes from. It explains; it certifies nothing."""

from pacbayes._results import Certificate


def margin_parts(certificate: Certificate) -> list[tuple[str, float]]:
    """Labelled parts of the margin on [0, 1]: how far the bound falls as each cause is removed."""
    finding = certificate.evidence.prove(certificate.method, certificate.delta)
    parts, level = [], finding.bound
    for label, lower in certificate.evidence.causes(finding, certificate.delta):
        lower = min(max(lower, finding.empirical), level)
        parts.append((label, level - lower))
        level = lower
    return [(label, size) for label, size in reversed(parts) if size > 1e-9 * finding.bound]
