"""Stand-ins for the results, accumulators and monitors in the pickles of releases 0.1 and 0.2.

Those held their private attributes. Each stand-in takes them, and turns into today's public class.
"""

import json
import math
from abc import ABC
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

import pacbayes
from pacbayes._claims import summaries
from pacbayes._claims.run import Reading, planned
from pacbayes._claims.summaries import WeightSums
from pacbayes._claims.tally import WEIGHTS, Part, part_of
from pacbayes._data.merging import Fingerprint, merged
from pacbayes._data.rows import Rows
from pacbayes._load.arrays import array_source, labels_of


class Attributes:
    """Takes the attributes of any object that is only read, on the way to today's."""

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(name)


def _become(stand_in: object, today: object) -> None:
    object.__setattr__(stand_in, "__class__", type(today))
    vars(stand_in).update(vars(today))


class Result(ABC):  # noqa: B024 (It must be laid out as a result is.)
    """A certificate, an audit or a leaderboard. Its attributes are the fields of its JSON."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        plain = _plain(state)
        if state["format_version"] > 1:
            assumptions, notes = state["assumptions"], state["provenance"].notes
            remarks = {"warnings": state["warnings"], **vars(assumptions), "notes": notes}
            plain["codes"] = {name: [one.code for one in each] for name, each in remarks.items()}
        kind = getattr(pacbayes, state.get("kind", "certificate").capitalize())
        _become(self, kind.from_json(json.dumps(plain)))


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    if hasattr(value, "to_json"):  # The certificate inside an audit.
        return {key: item for key, item in json.loads(value.to_json()).items() if key != "codes"}
    if hasattr(value, "__dict__") and not isinstance(value, str):
        return _plain(vars(value))
    value = value.item() if hasattr(value, "item") else value
    return "inf" if value == math.inf else value


class Monitor:
    def __setstate__(self, state: dict[str, Any]) -> None:
        rules, crossing = state["_rules"], state["_crossing"]
        plain = {"range": rules.range, "side": rules.side}
        plain |= {"limit": state["_limit"], "level": state["_level"]}
        plain |= {"wealth": vars(state["_wealth"]), "crossing": crossing and vars(crossing)}
        today = pacbayes.Monitor.__new__(pacbayes.Monitor)
        today.__setstate__({"format_version": 1, **plain})
        _become(self, today)


class Accumulator:
    def __setstate__(self, state: dict[str, Any]) -> None:
        old = state["_tally"]
        rules = vars(state.get("_rules") or old.rules)
        today = pacbayes.Accumulator(
            rules["range"], **{k: v for k, v in rules.items() if k != "range"}
        )
        today._first_look = state["_first_look"] or 0
        shape, tallied, pending = (
            _first_release(old) if hasattr(old, "_layout") else (old.shape, old, state["_pending"])
        )
        if pending:
            design = tuple(
                name for name, column in vars(pending[0].design).items() if column is not None
            )
            shape = pending[0].losses.shape[1], design
        if shape is not None:
            nothing = {name: np.empty(0) for name in shape[1]}
            options = today._options | nothing | {"names": state.get("_names")}
            source = array_source("certify", {"losses": np.empty((0, shape[0]))}, options)
            spec, subject, measures, _ = planned(source)
            waiting = (_pending_part(rows, spec, measures) for rows in pending)
            whole = merged(_part(tallied, spec), *waiting)
            whole = replace(whole, graded=int(not state.get("_binary")))
            hashed = [one.fingerprint for one in (tallied, *pending) if hasattr(one, "fingerprint")]
            identity = merged(*(Fingerprint(**vars(one)) for one in hashed))
            reading = Reading({None: whole}, whole.rows, whole.rows, {}, identity)
            today._add((spec, subject), [reading])
        _become(self, today)


def _first_release(old: Any) -> tuple[Any, Any, list[Any]]:
    """The shape, the tally and the waiting rows of release 0.1, as release 0.2 held them."""
    if old._layout is None:
        return None, None, []
    tally, design, pending = Attributes(), Attributes(), []
    vars(tally).update(rows=old.rows - old._pending_rows, missing=old.missing, clipped=old.clipped)
    vars(tally).update(summaries={None: old._summaries} if old._summaries else {}, groups={})
    if old._groups is not None:
        labels, sums = np.fromiter(old._groups._positions, dtype=object), Attributes()
        vars(sums)["parts"] = [(labels, old._groups._sums[:, : len(labels)])]
        tally.groups[None] = sums
    vars(design).update(groups=None, strata=None, weights=None)
    for losses in old._pending:
        pending.append(rows := Attributes())
        vars(rows).update(losses=losses, design=design, missing=0, clipped=0)
    return (old._layout[0], ("groups",) if old._layout[1] else ()), tally, pending


def _part(old: Any, spec: Any) -> Part:
    part = Part(rows=old.rows, missing=old.missing, clipped=old.clipped)
    part.strata.update({str(key): 1 for key in (*old.summaries, *old.groups) if key is not None})
    for stratum, columns in old.summaries.items():
        key = None if stratum is None else str(stratum)
        for at, summary in enumerate(columns):
            part.summaries.setdefault((str(at), spec.side), {})[key] = _histogram(summary)
            if hasattr(summary, "weights"):
                part.summaries[WEIGHTS] = {None: WeightSums(**vars(summary.weights))}
    for stratum, sums in old.groups.items():
        pieces = [_group_sums(labels, terms, spec) for labels, terms in sums.parts]
        part.groups[None if stratum is None else str(stratum)] = merged(
            pieces[0].merge(), *pieces[1:]
        )
    return part


def _histogram(old: Any) -> Any:
    if hasattr(old, "bad"):
        sums = Fraction(old.total), Fraction(old.weight)
        return summaries.Masses(
            summaries.Histogram(old.bad * 2**31 + old.good, old.counts, sums), old.grid
        )
    sums = (old.total, old.squares) if hasattr(old, "squares") else (Fraction(old.total),)  # type: ignore[assignment]
    return summaries.Histogram(old.levels, old.counts, sums)


def _group_sums(labels: Any, terms: Any, spec: Any) -> summaries.GroupSums:
    """The terms are each column's coarse limbs, then its fine ones, then the counts of rows."""
    named, columns = labels_of(labels, "groups"), list(np.stack(np.split(terms[:-1], 2), axis=1))
    limbs: dict[Any, Any] = {}
    if spec.weights:
        *columns, limbs[WEIGHTS] = columns
    for at, column in enumerate(columns):
        limbs[str(at), spec.side] = column
        limbs |= {(str(at), "weight"): limbs[WEIGHTS]} if spec.weights else {}
    return summaries.GroupSums(named.names[named.codes], terms[-1], limbs)


def _pending_part(old: Any, spec: Any, measures: Any) -> Part:
    """Waiting rows were screened already: their losses and weights lie in [0, 1]."""
    (low, high), design = spec.range, old.design
    scaled = old.losses * (high - low)
    values = low + scaled if spec.side == "upper" else high - scaled
    labels: dict[str, Any] = {
        n: labels_of(x, n) for n in ("groups", "strata") if (x := getattr(design, n)) is not None
    }
    rows = Rows(
        outputs=tuple(values.T),
        weights=design.weights,
        missing=old.missing,
        clipped=old.clipped,
        **labels,
    )
    return part_of(rows, spec, measures)
