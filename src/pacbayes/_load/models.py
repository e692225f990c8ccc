"""Names of columns that hold no model's scores, in files and in data frames alike."""

import re

_TRUTH = re.compile(r"label|target|gold|(ground.?)?truth|y(.?true)?|actual|expected")
_SUMMARY = re.compile(r"(macro|micro|weighted)?.?(average|avg|mean|median|total|overall|sum|std)s?")
_OTHER = re.compile(
    r"best|worst|min|max|count|n|answer|difficulty|level|weight|(.*[\W_])?(tokens?|length|seconds)"
)


def names_the_truth(name: str) -> bool:
    return bool(_TRUTH.fullmatch(name.strip().lower()))


def is_summary(name: object) -> bool:
    return bool(_SUMMARY.fullmatch(re.sub(r"[\W_]+score$|\W+$", "", str(name).strip().lower())))


def is_no_model(name: str) -> bool:
    """Whether a name is that of the truth, of a summary of the models, or of a fact about a row."""
    return names_the_truth(name) or is_summary(name) or bool(_OTHER.fullmatch(name.strip().lower()))
