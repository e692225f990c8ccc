"""Lists, and NumPy, pandas, Polars, PyTorch and Dask data, as a source of rows."""

import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pacbayes._data.labels import Labels, factorise, is_missing, text_of
from pacbayes._data.merging import Fingerprint, merged_in_turn
from pacbayes._data.prepare import MOST_SUBGROUPS
from pacbayes._data.rows import by_position
from pacbayes._data.spec import Spec
from pacbayes._errors import InputError
from pacbayes._load.source import Chunk, Source, Subject
from pacbayes._numerics import Floats
from pacbayes._numerics.checks import as_floats, as_numpy
from pacbayes._remarks import Sign

_BLOCK_ROWS = 2**19
_LABELLED = ("groups", "strata")


@dataclass(frozen=True, eq=False)
class Arrays:
    """A block of rows from ``start`` on, which offers what `rows_of` asks of a table."""

    columns: Mapping[str, NDArray[Any]]
    start: int = 0
    notes = signs = ()
    _coded: dict[tuple[str, bool], Labels] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        return list(self.columns)

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def cell(self, row_index: int, name: str) -> str:
        return by_position(self.start + row_index, name)

    def numbers(self, name: str, *_: Any, **__: Any) -> Floats:
        return as_floats(self.columns[name], name)

    def coded(self, name: str, *, classes: bool = False) -> Labels:
        if (name, classes) not in self._coded:
            self._coded[name, classes] = labels_of(self.columns[name], name, classes=classes)
        return self._coded[name, classes]

    def typed(self, name: str) -> NDArray[Any]:
        return self.columns[name]

    series = typed

    def is_binary(self, name: str) -> bool:
        return bool(self.columns[name].dtype == bool)

    def precision(self, name: str) -> Any:
        dtype = self.columns[name].dtype
        if "bfloat16" in (dtype.metadata or ()):
            return _nearest_bfloat16
        return dtype.type if dtype.type in (np.float16, np.float32) else np.float64


def _nearest_bfloat16(value: float) -> float:
    fraction, exponent = np.frexp(value)
    return float(np.ldexp(np.round(fraction * 256), exponent - 8))


def array_source(job: str, data: Mapping[str, Any], options: Mapping[str, Any]) -> Source:
    """The source for a job's leading arguments and its keywords, some of which hold columns.

    ``data`` has each model's values, or the true values and then the predictions, by the names
    that the user knows them by. A matrix of values has a column for each model.
    """
    options = dict(options)
    design = {name: options.pop(name, None) for name in (*_LABELLED, "weights", "judge")}
    design = {name: column for name, column in design.items() if column is not None}
    roles: dict[str, Any] = {name: name for name in design}
    if "judge" in design and len(judges := named_columns(design["judge"], "judge")) > 1:
        design = {name: c for name, c in design.items() if name != "judge"} | judges
        roles["judge"] = list(judges)
    by, side = named_columns(options.pop("by", None)), options.pop("side", "upper")
    given_names = tuple(options.pop("names", None) or ())
    if job == "audit" and (baseline := options.pop("baseline", None)) is not None:
        data, roles["baseline"] = {**data, "baseline": baseline}, "baseline"
    if taken := sorted(by.keys() & {*data, *design}):
        raise InputError(f"by has a column called {taken[0]!r}, like another argument. Rename it.")
    spec = Spec.of(job, **options, **roles, **({"by": list(by)} if by else {}))
    if files_only := spec.given(*spec.of_files()):
        raise InputError(f"{files_only[0]}= is for data in files. Leave it out, or give a path.")
    unfilled = {*_LABELLED, "weights", "judge", "baseline", *([] if by else ["by"])} - {*roles}
    if spec.config and (lacking := spec.given(*sorted(unfilled))):
        raise InputError(f"The config names a column for {lacking[0]}. Pass {lacking[0]}= too.")
    if not data or any(values is None for values in data.values()):
        raise InputError(f"Give {' and '.join(data) or 'each model'} a value for each row.")
    first = next(iter(data.values()))
    subject = Subject(quantity="loss" if side == "upper" else "score")
    if "y_true" in data:
        _, *models = ((_titled(key, column), _ends_joined(column)) for key, column in data.items())
        data, widths, names = {"y_true": first, **dict(models)}, {}, None
        (name, _), *baseline = models
        columns, *theirs = (_column_labels(*model) for model in models)
        spec = replace(spec, target="y_true", predictions=(name,))
        spec = replace(spec, baseline_columns=tuple(name for name, _ in baseline))
        subject = replace(subject, models=columns, baseline_names=theirs[0] if theirs else ())
    else:
        widths = {name: width_of(values, name) for name, values in data.items()}
        names = column_names([*data.values()][-1])
        titles = [title for name, width in widths.items() for title in _titles(name, width, names)]
        binary = spec.range in (None, (0, 1)) and all(map(is_boolean, data.values()))
        spec = replace(spec.with_values(titles, losses=side == "upper"), binary=binary)
        spec = replace(spec, range=(0.0, 1.0)) if binary else spec
        if spec.needs_range:
            raise InputError(
                f"{'loss' if job in ('certify', 'compare') else 'score'}_range is required. Pass "
                "(low, high), the limits that every possible value keeps to. They cannot be read "
                "off the sample, which may have missed a rare large value."
            )
        named = len(given_names or names or ()) == len(titles)
        labels = (named and (given_names or names)) or tuple(map(str, range(len(titles))))
        subject = replace(subject, models=labels, is_named=named)
    if job == "leaderboard":
        subject = replace(subject, pooled=bool(by))
        strata = as_labels(design["strata"], first).names if "strata" in design else None
        if not by and strata is not None and len(strata) <= MOST_SUBGROUPS:
            spec = replace(spec, by=("strata",))
    given = {**data, **design, **by}
    work = partial(_reduced, list(given), len(data), widths, names)
    if is_lazy(*given.values()):
        from pacbayes._load.cluster import summarise

        def reduce(_: Spec, job: Callable[[Chunk], Any]) -> Any:
            return summarise(partial(work, job), first, list(given.values())[1:])
    else:
        chunks = _chunks(given, len(data), widths, names)

        def reduce(_: Spec, job: Callable[[Chunk], Any]) -> Any:
            return merged_in_turn(map(job, chunks))

    may_be_square = job == "certify" and not is_lazy(first)
    signs = _square_signs(len(first), len(subject.models)) if may_be_square else []
    return Source(
        spec=spec, subject=subject, reduce=reduce, remarks=signs, class_order=_order(first)
    )


def _titled(name: str, values: Any) -> str:
    """The argument's name, and that of a series, which may say what it holds."""
    is_series = hasattr(values, "iloc") or hasattr(values, "alias")
    title = getattr(values, "name", None) if is_series else None
    return f"{name} {title!r}" if title else name


def _ends_joined(values: Any) -> Any:
    """A pair of a lower and an upper prediction as two columns."""
    pair = isinstance(values, tuple) and len(values) == 2 and np.size(values[0]) > 2
    return np.column_stack([as_array(end, "y_pred") for end in values]) if pair else values


def _column_labels(name: str, values: Any) -> tuple[str, ...]:
    """The names of a frame's columns, or else their numbers."""
    return column_names(values) or tuple(map(str, range(width_of(values, name))))


def _reduced(keys: list[str], leading: int, widths: Any, names: Any, job: Any, *pieces: Any) -> Any:
    given = dict(zip(keys, pieces, strict=True))
    return merged_in_turn(map(job, _chunks(given, leading, widths, names)))


def _chunks(
    given: Mapping[str, Any], leading: int, widths: Mapping[str, int], names: Any
) -> list[Chunk]:
    """Blocks that are small enough to copy. The ``leading`` columns identify the data."""
    indexed = [(name, column) for name, column in given.items() if hasattr(column, "iloc")]
    for name, column in indexed[1:]:
        require_aligned(indexed[0][1], column, f"{indexed[0][0]} and {name}")
    columns = {name: as_array(column, name) for name, column in given.items()}
    (first, rows), *others = ((name, len(column)) for name, column in columns.items())
    for at, (name, count) in enumerate(others, 1):
        if count != rows or (at >= leading and columns[name].ndim > 1):
            raise InputError(
                f"{name} must have one value for each of the {rows:,} rows of {first}, got shape "
                f"{columns[name].shape}."
            )
    chunks, size = [], _BLOCK_ROWS * (16 if "groups" in columns else 1)  # Groups merge slowly.
    for start in range(0, max(rows, 1), size):
        block = {name: column[start : start + size] for name, column in columns.items()}
        identify = partial(fingerprint_of, tuple(block.values())[:leading])
        for name, width in widths.items():
            if block[name].size != width * len(block[name]):
                raise InputError(f"{name} must have {width} columns throughout.")
            matrix = block.pop(name).reshape(-1, width)
            block |= dict(zip(_titles(name, width, names), matrix.T, strict=True))
        chunks.append(Chunk(Arrays(block, start), identify=identify))  # type: ignore[arg-type]
    return chunks


def _titles(name: str, width: int, names: Sequence[str] | None) -> list[str]:
    titles = map(repr, names) if names and len(set(names)) == width else range(width)
    return [name] if width == 1 else [f"{name}, column {title}" for title in titles]


def width_of(values: Any, name: str) -> int:
    """The number of columns, without computing anything on a cluster."""
    if hasattr(values, "columns"):
        return len(values.columns)
    shape = values.shape if hasattr(values, "shape") else as_array(values, name).shape
    if len(shape) not in (1, 2) or 0 in shape[1:]:
        raise InputError(
            f"{name} must have one value for each row, or be rows by columns; got shape {shape}."
        )
    return int(shape[1]) if len(shape) == 2 else 1


def _order(classes: Any) -> str:
    """Whether the classes have an order of their own, or are text, which sorts "10" before "2"."""
    kind = getattr(classes, "dtype", None)
    if list(own := getattr(kind, "categories", ())) != sorted(own):
        return "categories"
    if is_lazy(classes):
        return "text" if "str" in str(kind) else ""
    return "text" if any(isinstance(one, str) for one in as_array(classes[:100], "y")) else ""


def _square_signs(rows: int, columns: int) -> list[Sign]:
    text = (
        f"The losses are a square matrix, {rows:,} by {rows:,}. Targets of shape (n, 1) minus "
        "predictions of shape (n,) give one by mistake: flatten both first."
    )
    assumption = "each column is a predictor of its own"
    return [Sign("square-matrix", text, assumption)] if rows == columns > 2 else []


def is_lazy(first: Any, *columns: Any) -> bool:
    """Whether the data are on Dask. The other columns may be there only if the first is."""
    lazy = hasattr(first, "__dask_graph__")
    if not lazy and any(hasattr(column, "__dask_graph__") for column in columns):
        raise InputError(
            "Only some columns are Dask collections, and the first is none. Call .compute() on "
            "them."
        )
    return lazy


def as_array(column: Any, name: str) -> NDArray[Any]:
    """A column or a matrix as a NumPy array. Where a value is missing, it has NaN or None."""
    if isinstance(column, np.ma.MaskedArray):
        column = np.where(np.ma.getmaskarray(column), None, column.data.astype(object))  # type: ignore[call-overload]
    elif isinstance(column, Sequence) and not isinstance(column, str):
        column = _from_list(column, name)
    array = as_numpy(column)
    if hasattr(column, "iloc") and array.dtype == object:  # pandas has a missing value of its own.
        array = np.where(column.isna(), None, array)  # type: ignore[call-overload]
    if not array.ndim:
        raise InputError(f"{name} must have a value for each row, got {column!r:.60}.")
    return array[:, 0] if array.shape[1:] == (1,) else array


def _from_list(items: Sequence[Any], name: str) -> NDArray[Any]:
    """Labels keep their types. Equal tensors have different hashes, so they go by value."""
    first = items[0] if len(items) else 0.0
    if _is_tensor(first) or (type(first) is tuple and name in _LABELLED):
        items = list(map(_by_value, items))
    if type(first) is not tuple or name not in _LABELLED:
        try:
            if (array := np.asarray(items)).dtype.kind not in "US":
                return array
        except ValueError as error:
            raise InputError(
                f"{name} must hold real numbers only, in rows of one length."
            ) from error
    return np.fromiter(items, dtype=object, count=len(items))


def _by_value(label: Any) -> Any:
    if type(label) is tuple:
        return tuple(map(_by_value, label))
    return label.squeeze().tolist() if _is_tensor(label) else label


def _is_tensor(value: Any) -> bool:
    return hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray)


def as_matrix(values: Any, name: str = "losses") -> NDArray[Any]:
    """Rows by columns of real numbers, with NaN where missing. A numeric array is not copied."""
    array = as_array(values, name)
    array = array if array.dtype.kind in "biuf" else as_floats(array, name)
    return array.reshape(len(array), width_of(array, name))


def as_labels(column: Any, beside: Any, name: str = "groups") -> Labels:
    """One label for each row of ``beside``."""
    require_aligned(beside, column, f"losses and {name}")
    if (labels := as_array(column, name)).shape != (len(beside),):
        raise InputError(
            f"{name} must have one label for each of the {len(beside)} rows, got shape "
            f"{labels.shape}."
        )
    return labels_of(labels, name)


def labels_of(array: NDArray[Any], name: str, *, classes: bool = False) -> Labels:
    """Labels as text, or as they are if they are ids in whole numbers. As classes, True is 1."""
    if array.ndim > 1:
        raise InputError(
            f"{name} must be one column, got shape {array.shape}. Give each row's class."
        )
    codes, distinct = factorise(array)
    if distinct.dtype.kind in "iu" and not classes:
        return Labels(codes, distinct)
    cells = distinct if distinct.dtype.kind in "mM" else distinct.tolist()
    if set(map(type, cells)) == {str}:
        return Labels(codes, distinct.astype(object))
    return Labels.named(codes, [text_of(label, classes=classes) for label in cells])


def fingerprint_of(data: Any) -> Fingerprint:
    """The fingerprint of losses, or of a tuple of columns of numbers or labels."""
    data = tuple(data.values()) if isinstance(data, Mapping) else data
    several = isinstance(data, tuple) and all(hasattr(one, "__len__") for one in data)
    matrices = [_numbered(column) for column in (data if several else [data])]
    if len({len(matrix) for matrix in matrices}) != 1:
        raise InputError("The columns of data must have the same number of rows.")
    return Fingerprint.of(matrices[0] if len(matrices) == 1 else np.hstack(matrices))


def _numbered(column: Any) -> NDArray[Any]:
    try:
        return as_matrix(column).astype(np.float64, copy=False)
    except InputError:
        codes, labels = factorise(as_array(column, "data"))
        stand_ins = [
            np.nan if is_missing(label) else zlib.crc32(str(label).encode(errors="replace"))
            for label in labels
        ]
        return np.array(stand_ins, dtype=np.float64)[codes, None]


def is_boolean(values: Any) -> bool:
    """Whether the values' type says that each is 0 or 1."""
    kinds = [values.dtype] if hasattr(values, "dtype") else list(getattr(values, "dtypes", [None]))
    return all("bool" in str(kind).lower() for kind in kinds)


def column_names(values: Any) -> tuple[str, ...] | None:
    """The names of a frame's columns."""
    if not hasattr(values, "columns"):
        return None
    return tuple(str(text_of(name)) for name in values.columns)


def named_columns(by: Any, role: str = "by") -> dict[str, Any]:
    """One column, a frame, a mapping of columns or a list of them, by name."""
    if by is None:
        return {}
    if isinstance(by, str):
        raise InputError(
            f"{role} takes a value for each row, and not a name: {role}=frame[{by!r}]."
        )
    if isinstance(by, Mapping):
        return {str(name): column for name, column in by.items()}
    if hasattr(by, "columns") and getattr(by, "ndim", 2) == 2:
        return {str(name): by[name] for name in by.columns}
    by = list(by.T) if isinstance(by, np.ndarray) and by.ndim == 2 else by
    first = by[0] if isinstance(by, list | tuple) and by else None
    several = isinstance(first, list) or (hasattr(first, "dtype") and bool(first.shape))  # type: ignore[union-attr]
    columns = list(by) if several else [by]
    # A Dask array's name is that of its task.
    names = [getattr(one, "name", "") if not hasattr(one, "chunks") else "" for one in columns]
    if all(names) and len(set(names)) == len(names):
        return dict(zip(map(str, names), columns, strict=True))
    return {f"{role}[{at}]" if several else role: column for at, column in enumerate(columns)}


def require_aligned(first: Any, second: Any, names: str) -> None:
    """Refuse two pandas objects whose indexes say that their rows do not correspond."""
    if hasattr(first, "iloc") and hasattr(second, "iloc") and not first.index.equals(second.index):
        raise InputError(
            f"{names} have different indexes, so their rows may not match. Align them with "
            ".loc, or pass .to_numpy() to match them by position."
        )
