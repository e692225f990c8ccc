"""The assumptions that follow from a claim's scope and evidence."""

from collections.abc import Sequence

from pacbayes._remarks import Remark
from pacbayes._results.evidence import Evidence
from pacbayes._results.evidence.base import Picked, independent
from pacbayes._results.scope import Population

_CHOSEN_BEFORE = Remark(
    "chosen-beforehand",
    "The method, delta, any selection of rows and any seed were chosen before the data were seen, "
    "and this is not the best of several runs.",
)
_CODE = Remark(
    "prefix-code",
    "The complexity is at least -ln of the predictor's probability under a prior or a prefix code "
    "that was fixed before these rows were seen.",
)
_COMPLETE = Remark(
    "complete-groups", "Every group so far was complete whenever a certificate was taken."
)
_LOW_CONFIDENCE = Remark(
    "low-confidence",
    "delta is the probability that the claim is false, and is above one half. "
    "For 95% confidence, use delta = 0.05.",
)


def premises(scope: Population, proofs: Sequence[tuple[Evidence, str]]) -> list[Remark]:
    """What the user vouches for, given each piece of evidence with its method."""
    noun = scope.noun
    found = [one for evidence, method in proofs for one in evidence.assumptions(method, noun)]
    found = found or [independent(noun)]
    if scope.pooled:
        tasks = (
            f"The {noun} are independent draws, each from its own task's source, and new {noun} "
            "will come from those tasks in the same proportions."
        )
        found = [Remark("pooled-tasks", tasks), *(r for r in found if r.code != "independent")]
    limits = "The range was known before the data were seen, and no future value falls outside it"
    clipped = " except to be clipped." if scope.clipped is not None else "."
    found += [Remark("declared-range", limits + clipped), _CHOSEN_BEFORE]
    for code, name, limit in (
        ("declared-weight", "weight", scope.max_weight),
        ("declared-group-size", "group's size", scope.max_group_size),
    ):
        if limit is not None:
            text = f"No {name} can exceed {limit:.15g}, and that was known beforehand."
            found.append(Remark(code, text))
    if any(isinstance(evidence, Picked) and evidence.complexity for evidence, _ in proofs):
        found.append(_CODE)
    if not proofs or any(method not in evidence.ANYTIME for evidence, method in proofs):
        stopping = (
            f"The number of {noun} was fixed beforehand: nobody stopped collecting them when the "
            "result looked good."
        )
        found.append(Remark("fixed-n", stopping))
    elif scope.population == "groups":
        found.append(_COMPLETE)
    return list(dict.fromkeys(found))


def delta_warnings(delta: float) -> list[Remark]:
    """A warning if delta looks like a confidence."""
    return [_LOW_CONFIDENCE] if delta > 0.5 else []
