"""The claim about one predictor's mean minus another's, on the same rows."""

from dataclasses import replace

from pacbayes._claims import mean
from pacbayes._claims.mean import Bounding, Subject
from pacbayes._remarks import Remark
from pacbayes._results import Certificate, issue
from pacbayes._statistics.pairs import Differences
from pacbayes._statistics.screening import Rules

_ORDER_FIXED = Remark(
    "order-fixed", "Which of the two models comes first was decided before the data were seen."
)


def certify_difference(
    tallies: Differences,
    rules: Rules,
    subject: Subject,
    bounding: Bounding,
    tolerance: float | None = None,
) -> Certificate:
    """The one-sided bound on the first minus the second, and the two-sided verdict."""
    forward, reverse = (mean.observations(one, rules) for one in (tallies.forward, tallies.reverse))
    (evidence,), (opposite,) = (mean.evidence_of(one, bounding) for one in (forward, reverse))
    width = rules.range[1] - rules.range[0]
    scope = mean.scope_of(tallies.forward, rules, subject, (-width, width))
    return issue(
        evidence,
        replace(scope, difference=True),
        delta=bounding.delta,
        method=mean.method_for(evidence, subject, bounding),
        declared=[mean.unseen("any of the models"), _ORDER_FIXED],
        reverse=opposite,
        tolerance=None if tolerance is None else float(tolerance),
        **mean.remarks_on(tallies.forward, forward, rules, subject, scope),
    )
