"""What the predictions are: classes, scores, a probability for each class, or quantities.

A first pass surveys all the rows, so that the answer does not depend on their order.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from pacbayes._claims.measures import metric_for, named_metrics, needs_positive, require_known
from pacbayes._data.labels import natural, text_of
from pacbayes._data.spec import Kind, Spec
from pacbayes._errors import InputError, listing
from pacbayes._load.source import Chunk, Columns, Source, spelling_signs
from pacbayes._metrics import Metric
from pacbayes._numerics import Floats
from pacbayes._remarks import Remark, Sign
from pacbayes._results.audit.targets import split_contrast, split_suffix
from pacbayes._results.audit.wording import is_abstention

MOST_CLASSES = 2_000
_MOST_WHOLE_NUMBERS = 100  # More of them than this are taken for quantities.
_SUM_TOLERANCE = 0.02
_FEW = 5  # Rows. A label with fewer may be a slip, or a person's name.
_NOT_LABELLED = {"-1", "-9", "-99", "-100", "-999"}
_SCORE_OF = r"(.*[\W_])?(p|pr|prob[a-z]*|pred[a-z]*|scores?|class)[\W_]*"
_SERVES = {
    "classes": ("classes",),
    "scores": ("classes", "scores", "probabilities"),
    "distributions": ("classes", "probabilities"),
    "numbers": ("numbers",),
    "own": (),
}
_HOLD = {
    "classes": "classes",
    "scores": "scores of the positive class",
    "probabilities": "probabilities",
    "distributions": "a probability for each class",
    "numbers": "quantities",
    "intervals": "a lower and an upper prediction",
    "own": "whatever your own metrics take",
    "values": "losses or scores",
}


@dataclass(frozen=True)
class Survey:
    """The rows of each true and predicted value, as far as they are few enough to be classes.

    ``ends`` has each chunk's least and greatest prediction, before --where, and ``unlikely`` counts
    the rows that are no probabilities of all the classes.
    """

    truths: dict[str, int] = field(default_factory=dict)
    guesses: dict[str, int] = field(default_factory=dict)
    ends: list[float] = field(default_factory=list)
    rows: int = 0
    unlikely: int = 0


def with_kind(source: Source) -> tuple[Spec, list[Remark]]:
    """The spec with the kind of its predictions and their classes, and what to say of those."""
    surveys: list[Survey] = []
    spec, remarks = _of_one_model(source, source.subject.models, surveys)
    if not (spec.baseline_columns and spec.job == "audit" and spec.target):
        if spec.baseline_threshold is not None:
            raise InputError(
                "--baseline-threshold goes with a baseline's predictions. Leave it out."
            )
        return spec, remarks
    # The baseline's predictions serve only the metrics whose change or wins are asked for.
    stems = [split_suffix(name)[0] for name in named_metrics(spec)]
    compared = tuple(stem for stem in stems if split_contrast(stem)[1])
    alone = replace(
        source.spec,
        predictions=spec.baseline_columns,
        threshold=spec.baseline_threshold,
        metrics=compared or tuple(stems),
        require=(),
        fail_if=(),
        kind=spec.kind if spec.kind in ("numbers", "own") else spec.baseline_kind,
    )
    names = source.subject.baseline_names
    theirs, more = _of_one_model(replace(source, spec=alone), names, surveys, beside=spec)
    if (
        (theirs.kind == "numbers") != (spec.kind == "numbers")
        or (theirs.kind == "scores" and len(spec.classes) > 2)
        or (spec.kind, theirs.kind) == ("scores", "distributions")
    ):
        raise InputError(
            f"The model's predictions are {_HOLD[spec.kind]}, and the baseline's are "
            f"{_HOLD[theirs.kind]}. Give predictions of the same classes or quantity."
        )
    own = ("kind", "probabilities", "class_columns", "threshold")
    spec = replace(spec, **{f"baseline_{name}": getattr(theirs, name) for name in own})
    strays = {*spec.only_predicted, *theirs.only_predicted} if spec.kind != "scores" else set()
    return replace(spec, only_predicted=tuple(sorted(strays, key=natural))), remarks + more


def _of_one_model(
    source: Source, names: Sequence[str], surveys: list[Survey], beside: Spec | None = None
) -> tuple[Spec, list[Remark]]:
    """`with_kind` for the predictions in columns of these names: a baseline's, if ``beside``.

    Their survey joins the ``surveys``, of which the first is the model's.
    """
    spec, takes = source.spec, {metric.takes for metric in metrics_named(source.spec).values()}
    if spec.target is None or (spec.loss is not None and spec.kind == "numbers"):
        return checked(spec), []
    if takes == {"own"} or spec.kind == "own":
        return checked(replace(spec, kind="own")), []
    width, takes = len(names) if spec.job == "audit" else 1, takes - {"own"}
    if takes & {"numbers", "intervals"} or (beside and beside.kind == "numbers"):
        intervals = "intervals" in takes or bool(beside and beside.are_intervals)
        if width != 1 + intervals:
            raise InputError(
                "Give one column of predictions, or for coverage two: the lower, then the upper."
            )
        ends = ("lower", "upper") if intervals else ()
        return checked(replace(spec, kind="numbers", class_columns=ends)), []
    survey: Survey = source.reduce(spec, partial(_surveyed, spec, width))
    surveys.append(survey)
    seen = sorted(survey.truths, key=natural)
    if not seen:  # The pass that follows says why there is no row.
        return replace(spec, kind="classes", classes=("0", "1"), positive="1"), []
    low, high = min(survey.ends, default=0.0), max(survey.ends, default=1.0)
    inside = (low >= 0 and high <= 1 and not survey.unlikely) or spec.clip
    kind = spec.kind if spec.kind != "values" else _kind(spec, takes, survey)
    if beside and beside.kind == "scores" and survey.ends and len(survey.guesses) > 2:
        kind = "scores" if survey.guesses.keys() - survey.truths.keys() else kind  # Such as points.
    if width > 1:
        spec = replace(spec, class_columns=_class_columns(names, width, seen, source.class_order))
        seen = sorted(spec.class_columns, key=natural)
        two = width == 2 and (spec.positive or "1") in seen
        kind = "scores" if two else "distributions"
        kind = kind if inside or takes - {"classes"} else "classes"
        if survey.unlikely and kind != "classes":
            raise InputError(
                "The predictions are no probabilities that add up to 1 in each row. Give a column "
                "for every class, or ask only for metrics of the predicted class, such as accuracy."
            )
    # Where nothing rests on it, scores in [0, 1] are free to leave that range in a later batch.
    matters = not ((spec.threshold is not None or spec.choose_threshold) and named_metrics(spec))
    probabilities = "probabilities" in takes or spec.range is not None or (inside and matters)
    spec = replace(
        spec, kind=kind, probabilities=probabilities and kind in ("scores", "distributions")
    )
    remarks: list[Remark] = [*_signs(spec, survey, low, high)]
    if kind != "numbers" and spec.job == "audit":
        spec = with_classes(spec, seen, survey)
        remarks += _other_class_signs(spec)
    if kind == "classes" and beside:
        remarks += _respelled_signs(survey, beside)
    if kind == "scores" and spec.threshold is None and beside and beside.threshold is not None:
        spec = replace(spec, threshold=beside.threshold)
        is_scored = survey.guesses.keys() - survey.truths.keys() or width > 1
        needs_one = is_scored and ("classes" in takes or not takes)
        if needs_one and not _one_scale(surveys[0], survey, beside):
            raise InputError(
                f"The baseline's scores, from {low:.3g} to {high:.3g}, seem to be on another scale "
                f"than the model's. Give their threshold: {spec.usage('baseline_threshold')}."
            )
        if spec.threshold != 0.5:
            text = "The baseline has the same threshold. For its own, pass --baseline-threshold."
            remarks.append(Remark("same-threshold", text))
    elif kind == "scores" and spec.threshold is None and not spec.choose_threshold:
        if "classes" in takes or not takes:
            if not spec.probabilities:
                raise InputError(
                    "The predictions are scores that are no probabilities, so classes need a "
                    f"threshold: {spec.usage('baseline_threshold' if beside else 'threshold')}"
                    f"{'.' if beside else ', or --choose-threshold.'}"
                )
            spec = replace(spec, threshold=0.5)
            remarks.append(Remark("default-threshold", "No threshold was given, so it is 0.5."))
    elif kind == "scores" and takes and "classes" not in takes and not beside:
        remarks.append(Remark("unused-option", "None of these metrics depends on the threshold."))
    if kind == "scores" and spec.positive is not None:
        remarks += _label_signs(spec, survey, spec.threshold if "classes" in takes else None)
    if kind == "numbers" and spec.range is None and not (takes or beside):
        text = "For mae and rmse too, declare the target's range: --range LO HI, or y_range=."
        remarks.append(Remark("no-range", text))
    return checked(spec), remarks


def metrics_named(spec: Spec) -> dict[str, Metric]:
    """The metrics of predictions that were named or required, before the classes are known."""
    names = named_metrics(spec) if spec.job == "audit" and spec.target else []
    return {stem: metric_for(stem, spec, "1") for stem, _ in map(split_suffix, names)}


def _surveyed(spec: Spec, width: int, chunk: Chunk) -> Survey:
    table, ends, unlikely, guesses = chunk.selected, [], 0, Counter[str]()
    numbers = [_numbers(chunk.table, name) for name in spec.predictions]
    if all(column is not None for column in numbers):
        matrix = np.column_stack(numbers)  # type: ignore[arg-type]
        known = matrix[~np.isnan(matrix).any(axis=1)]
        ends = [float(known.min()), float(known.max())] if known.size else []
        if width > 1:
            odd = (np.abs(known.sum(axis=1) - 1) > _SUM_TOLERANCE) | (known < 0).any(axis=1)
            unlikely = int(odd.sum())
    scored = spec.kind == "scores" or spec.threshold is not None or spec.choose_threshold
    if width == 1 and not scored:
        guesses = sum((_distinct(table, name) for name in spec.predictions), Counter())
    return Survey(
        dict(_distinct(table, str(spec.target))), dict(guesses), ends, len(table), unlikely
    )


def _numbers(table: Columns, name: str) -> Floats | None:
    """The column as numbers, unless it holds words, such as yes and no."""
    try:
        return None if table.is_binary(name) else table.numbers(name)
    except InputError:
        return None


def _distinct(table: Columns, name: str) -> Counter[str]:
    """The rows of each value. Of numbers that are plainly no classes, only the leading ones."""
    values = _numbers(table, name)
    if values is not None and values.ndim == 1:
        leading = values[: 10 * MOST_CLASSES]
        distinct, counts = np.unique(leading[~np.isnan(leading)], return_counts=True)
        broken = len(distinct) > 20 and np.any(distinct != distinct.round())
        if broken or len(distinct) > MOST_CLASSES:
            labels = map(str, map(text_of, distinct.tolist()))
            return Counter(dict(zip(labels, counts.tolist(), strict=True)))
    return Counter(dict(table.coded(name, classes=True).counts().most_common(MOST_CLASSES + 1)))


def _as_numbers(labels: Sequence[str]) -> Floats | None:
    numbers = np.array([natural(label)[0] for label in labels])
    words = any(x == np.inf and label != "inf" for x, label in zip(numbers, labels, strict=True))
    return None if words else numbers


def _are_graded(survey: Survey) -> bool:
    """Whether the predictions that are none of the classes look like scores."""
    if _as_numbers(list(survey.guesses)) is None:
        return False
    strange = _as_numbers([label for label in survey.guesses if label not in survey.truths])
    assert strange is not None
    broken = np.isinf(strange) | (strange != strange.round())
    return bool(broken.any()) or len(strange) > max(len(survey.truths), 10)


def _kind(spec: Spec, takes: Set[str], survey: Survey) -> Kind:
    if spec.threshold is not None or spec.choose_threshold or takes & {"scores", "probabilities"}:
        return "scores"
    classes, truths = len(survey.truths), _as_numbers(list(survey.truths))
    graded = _are_graded(survey)
    for_classes = takes or spec.positive is not None or spec.prevalence is not None
    if truths is not None and survey.ends and not for_classes:
        if spec.range is not None and (classes > 2 or spec.range != (0, 1)):
            return "numbers"
        if classes > _MOST_WHOLE_NUMBERS or (classes > 2 and (graded or np.any(truths % 1))):
            return "numbers"
    return "scores" if graded else "classes"


def with_classes(spec: Spec, seen: list[str], survey: Survey) -> Spec:
    """With the classes. If there are two, the positive one comes first; beside scores, always."""
    predicted = (
        sorted(survey.guesses.keys() - set(seen), key=natural) if spec.kind == "classes" else []
    )
    if max(len(seen), len(predicted)) > MOST_CLASSES:
        raise InputError(
            f"There are more than {MOST_CLASSES:,} classes. For scores give a threshold, and for "
            "quantities a range or a metric such as error@0.95."
        )
    positive = spec.positive
    if positive is not None:
        lacking = ["1"] if seen == ["0"] else []  # A sample may have no positive row.
        require_known(positive, [*seen, *predicted, *lacking])
    elif seen == ["1", "2"] and spec.kind == "scores" and not spec.class_columns:
        raise needs_positive(seen)  # scikit-learn takes 2 for an AUC, and 1 for a recall.
    elif set(seen) <= {"0", "1"} or (len(seen) <= 2 and "1" in seen):
        positive = "1"
    elif spec.kind == "scores" or spec.prevalence is not None:
        raise needs_positive(seen)
    others = [name for name in seen if name != positive] or [n for n in predicted if n != positive]
    if positive is not None and (len(others) < 2 or spec.kind == "scores"):
        seen = [positive, others[0] if len(others) == 1 else f"not {positive}"]
    predicted = [name for name in predicted if name not in seen]
    if len(seen) > max(20, survey.rows / _FEW) and not named_metrics(spec):
        spec = replace(spec, metrics=("accuracy",))  # These are free answers, and no classes.
    if spec.prevalence is not None and (len(seen) != 2 or predicted):
        raise InputError("A prevalence needs two classes, spelled alike in truth and predictions.")
    return replace(spec, positive=positive, classes=tuple(seen), only_predicted=tuple(predicted))


def checked(spec: Spec) -> Spec:
    """Refuse a metric or an option that does not suit the kind of predictions."""
    kind = spec.kind
    for name, metric in metrics_named(spec).items():
        serves = ("intervals",) if spec.are_intervals else _SERVES[kind]
        if metric.takes not in (*serves, "own"):
            raise InputError(
                f"{name} needs {_HOLD[metric.takes]}, and these predictions were taken as "
                f"{_HOLD[kind]}. Audit it apart from the other metrics, on such a column."
            )
        if metric.better is None and spec.missing == "worst":
            raise InputError(f"{name} has no worst value to charge. Use --missing drop.")
        if spec.choose_threshold and metric.takes != "classes":
            raise InputError(
                f"{name} does not depend on a threshold. Audit it in a run that chooses none."
            )
        if spec.choose_threshold and metric.summary not in ("mean", "class-mean"):
            raise InputError(
                f"{name} has no bound at a threshold that is chosen on the same rows. Choose it by "
                "f1 or balanced-accuracy, or on other rows."
            )
    if spec.choose_threshold and (spec.threshold is not None or spec.missing == "worst"):
        raise InputError(
            "A threshold cannot be chosen with missing values as the worst. Use --missing drop."
            if spec.threshold is None
            else "A threshold cannot be chosen if one is given. Leave out --threshold."
        )
    unused = [] if kind == "scores" else ["threshold", "choose_threshold"]
    unused += ["positive", "prevalence"] if kind in ("values", "numbers", "own") else []
    unused += ["range"] if kind not in ("values", "numbers") and spec.range != (0, 1) else []
    if (kind == "classes" and not spec.own_metrics) or (kind == "numbers" and not spec.range):
        unused.append("clip")
    if unused := spec.given(*unused):
        raise InputError(
            f"{spec.usage(unused[0])} has no meaning here, as the values were taken as "
            f"{_HOLD[kind]}. Leave it out, or name a target, a prediction and metrics that show "
            "what they are."
        )
    if spec.clip and spec.threshold is not None and not 0 < spec.threshold <= 1:
        raise InputError("Scores are clipped to 0 to 1, and the threshold is not. Leave clip out.")
    return replace(spec, probabilities=True) if spec.clip and kind == "scores" else spec


def _signs(spec: Spec, survey: Survey, low: float, high: float) -> Iterator[Sign]:
    """The signs that a column is not what it was taken for."""
    truths, guesses, target = survey.truths, survey.guesses, str(spec.target)
    numbers, marks = _as_numbers(list(truths)), _NOT_LABELLED & truths.keys()
    if numbers is not None and len(marks) == 1 and 2 < len(truths) <= _MOST_WHOLE_NUMBERS:
        (mark,), (least, next_least) = marks, np.sort(numbers)[:2]
        if float(mark) == least and next_least in (0, 1) and not np.any(numbers % 1) and low > -0.5:
            text = (
                f"{target} holds classes from {next_least:g} up, and {mark}, which is never "
                "predicted and often means that a row was not labelled. Leave such rows out, as in "
                f"--where '{target}!={mark}'."
            )
            yield Sign(
                "not-labelled", text, f"{mark} is a true value", ("--where", f"{target}!={mark}")
            )
    if spec.kind == "numbers":
        if numbers is not None and np.any(numbers % 1) and guesses.keys() == {"0", "1"}:
            text = (
                f"{target} holds scores and the predictions only 0 and 1, as if they were swapped. "
                "Swap them back."
            )
            yield Sign("swapped", text, "the target and the prediction are not swapped")
        return
    spelled = [*truths, *guesses] if spec.kind == "classes" else [*truths]
    yield from spelling_signs(f"{target}, with the predictions,", spelled)
    abstains = is_abstention(named_metrics(spec)) if spec.job == "audit" else False
    half = 50 if high > 1 and spec.threshold == 50 else 0.5
    confident = half <= low <= high <= 2 * half and survey.rows >= 20
    if spec.kind == "scores" and confident and not abstains:
        text = (
            f"No score is below {half}, as with the confidence in the predicted class, which says "
            "nothing of which class that is. Give the probability of the positive class. For a "
            "confidence, the metric is answered-error, and the target is whether each answer is "
            "right."
        )
        yield Sign("confidence", text, "the scores are those of the positive class")
    if spec.kind == "classes" and guesses:
        if _are_graded(survey):
            raise InputError(
                "The predictions look like scores, and were asked to be classes. In an audit, give "
                "--threshold T (threshold= in Python); otherwise use --loss brier."
            )
        strange = sorted(guesses.keys() - truths.keys())
        share = sum(guesses[label] for label in strange) / sum(guesses.values())
        # A loss has no class that stands for the rest.
        unpredicted = truths.keys() - guesses.keys()
        unused = bool(unpredicted) if spec.loss else (spec.positive or "1") in unpredicted
        misspelled = share == 1 or (len(truths) == 2 and (share > 0.5 or unused))
        if strange and len(truths) > 1 and misspelled:
            text = (
                f"The predictions hold {listing(strange, 5)}, and the classes are "
                f"{listing(sorted(truths), 5)}. Spell them alike. If they are scores, or true for "
                "the positive class, give --threshold T (threshold= in Python)."
            )
            yield Sign("unknown-classes", text, "a prediction that is no class is wrong")


def _one_scale(ours: Survey, theirs: Survey, spec: Spec) -> bool:
    """Whether the model's threshold can serve the baseline's scores too."""
    (low, high), (least, most) = ((min(s.ends or [0]), max(s.ends or [1])) for s in (theirs, ours))
    if (inside := low >= 0 and high <= 1) or (least >= 0 and most <= 1):
        return inside and least >= 0 and most <= 1
    return low < (spec.threshold or 0) <= high and 1 / 5 < (high - low) / (most - least or 1) < 5


def _respelled_signs(survey: Survey, model: Spec) -> list[Sign]:
    """The sign that the baseline has another name for a class, which would favour the model."""
    known = {*survey.truths, *model.only_predicted}
    strange = sorted(c for c, rows in survey.guesses.items() if rows >= _FEW and c not in known)
    unused = sorted(
        c for c, rows in survey.truths.items() if rows >= _FEW and c not in survey.guesses
    )
    text = (
        f"The baseline predicts {listing(strange, 5)}, which is no class. Spell its classes as "
        "the target does, or if they are scores give --baseline-threshold."
    )
    sign = Sign("unknown-classes", text, "a prediction that is no class is wrong")
    return [sign] if strange and (unused or _as_numbers(strange) is not None) else []


def _other_class_signs(spec: Spec) -> list[Sign]:
    """The sign that a column of scores is named after the negative class, as p_no is."""
    if spec.kind != "scores" or spec.class_columns:
        return []
    name = spec.predictions[0].removeprefix("y_pred ").strip("'")
    negative = {"0": "(0|false)", "1": "(1|true)"}.get(spec.classes[1], re.escape(spec.classes[1]))
    if not re.fullmatch(rf"{_SCORE_OF}{negative}\W*", name, re.IGNORECASE):
        return []
    text = (
        f"By its name, {spec.predictions[0]} is the score of {spec.classes[1]!r}, and the positive "
        f"class is {spec.positive!r}. Give the positive class's column."
    )
    return [Sign("other-class", text, "the scores are those of the positive class")]


def _label_signs(spec: Spec, survey: Survey, threshold: float | None) -> list[Sign]:
    """The sign that predicted classes, taken as scores, would not single out the positive one."""
    labels = sorted(survey.guesses, key=natural)
    cut = natural(str(spec.positive))[0] if threshold is None else threshold
    agree = all((natural(label)[0] >= cut) == (label == spec.positive) for label in labels)
    if agree or not survey.guesses.keys() <= survey.truths.keys():
        return []
    text = (
        f"{spec.predictions[0]} holds the classes {listing(labels, 5)}, which as scores would not "
        f"stand for the positive class, {spec.positive!r}. Give that class's scores, or ask only "
        "for metrics of the predicted class, such as recall."
    )
    return [Sign("other-class", text, "the scores are those of the positive class")]


def _class_columns(
    names: Sequence[str], count: int, seen: list[str], order: str
) -> tuple[str, ...]:
    """The class of each column of probabilities.

    Names such as p_cat and p_dog say it. Without names the columns are the sorted classes, as in
    scikit-learn, or else the classes from 0 up. Where two readings fit, neither is taken.
    """
    numbered = [str(at) for at in range(count)]
    if list(names) != numbered:
        options = [list(names), _without_affixes(names)]
    elif order == "categories":
        options = []
    elif len(seen) == count:
        options = [sorted(seen) if order == "text" or _as_numbers(seen) is None else seen]
    else:
        options = [sorted(numbered) if order == "text" else numbered] if "0" in seen else []
    for classes in options:
        if set(seen) <= set(classes) and len(set(classes)) == count:
            return tuple(classes)
    raise InputError(
        f"It is unclear which class each of the {count} columns of probabilities is for. Name each "
        f"column after its class, as p_{seen[0]}, with one for every class."
    )


def _without_affixes(names: Sequence[str]) -> list[str]:
    """The names without what they share at either end, up to a separator."""
    start, end = _shared_start(names), _shared_start([name[::-1] for name in names])
    if not start and all(re.fullmatch(r"[^\W\d]+\d+", name) for name in names):
        return [re.sub(r"^\D+", "", name) for name in names]
    return [name[start : len(name) - end] for name in names]


def _shared_start(names: Sequence[str]) -> int:
    """The length of the longest common start that ends in a separator."""
    ends = [match.end() for match in re.finditer(r"[\W_]", names[0])]
    return max((end for end in ends if len({name[:end] for name in names}) == 1), default=0)
