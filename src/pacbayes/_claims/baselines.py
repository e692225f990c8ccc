"""The sign that a baseline is misread, which always favours the new model.

Its classes may be numbered otherwise, its scores be those of the other class, or its units differ.
Whatever the cause, it then does worse than guessing, as no model in use would.
"""

import numpy as np

from pacbayes._data.labels import Labels
from pacbayes._data.rows import Rows, gaps_of
from pacbayes._data.spec import Spec
from pacbayes._numerics import Floats
from pacbayes._remarks import Sign

_SURPRISE = 4.5  # Standard deviations, which chance gives to one chunk in 300,000.
_FEW_ROWS, _MOST_ROWS = 20, 20_000
_MISREAD = Sign(
    "misread-baseline",
    "The baseline does far worse than guessing, so any model would beat it. Check that it has the "
    "same units as the model, names the classes alike, and scores the same class.",
    "the baseline is read as it was meant",
)


def baseline_signs(rows: Rows, spec: Spec) -> list[Sign]:
    """The sign, if these prepared rows show it of the baseline and not of the model."""
    if spec.job != "audit" or not spec.baseline or len(rows) < _FEW_ROWS or spec.kind == "own":
        return []
    new, old = (_is_senseless(rows, spec, model) for model in (0, 1))
    return [_MISREAD] if old and not new else []


def _is_senseless(rows: Rows, spec: Spec, model: int) -> bool:
    output, truth = rows.outputs[model], rows.target
    if truth is None:  # Shares, where the range is one of percentages.
        return spec.value_range[1] >= 100 and spec.side == "lower" and not np.any(output > 1)
    known = np.flatnonzero(~(gaps_of(truth) | gaps_of(output)))[:: 1 + len(rows) // _MOST_ROWS]
    if len(known) < _FEW_ROWS:
        return False
    if not isinstance(truth, Labels):
        said, truth = output[known], truth[known]
        middle = said.mean()
        return bool(np.ptp(said) and not truth.min() <= middle <= truth.max())
    if spec.each_model[model].kind == "scores":
        scores = output[known]
        return _against(truth.codes[known] == 0, np.searchsorted(np.sort(scores), scores))
    both = Labels.joined([truth[known], rows.decided[model][known]])
    true, said = np.split(both.codes, 2)
    chance = np.mean(np.bincount(true, minlength=len(both.names))[said]) / len(true)
    return bool((chance - np.mean(true == said)) * np.sqrt(len(true)) > _SURPRISE * np.sqrt(chance))


def _against(first: Floats, second: Floats) -> bool:
    """Whether the two go against each other beyond chance."""
    varied = np.ptp(1.0 * first) and np.ptp(second)
    return bool(varied and np.corrcoef(first, second)[0, 1] * np.sqrt(len(first)) < -_SURPRISE)
