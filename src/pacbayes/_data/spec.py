"""What was asked, as one frozen value. Every flag and keyword is declared here, and only here.

The commands get their flags from these fields, and the Python functions their keywords. Nothing
heavy is imported, so that `--help` is quick.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import Field, dataclass, field, fields, replace
from difflib import get_close_matches
from glob import escape, glob
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, get_args, get_origin

from pacbayes._errors import InputError

if TYPE_CHECKING:
    from pacbayes._metrics import Metric

# What the columns of a model hold: its losses or scores, predicted classes, scores of the positive
# class, a probability for each class, predicted quantities, or whatever the user's own metrics
# take.
Kind: TypeAlias = Literal["values", "classes", "scores", "distributions", "numbers", "own"]

MEASURE = "What to measure"
SAMPLE = "How the rows were sampled"
GAPS = "Values that are missing or out of range"
GATE = "The bound and the gate"
RECORD = "The record"
READING = "Reading the file (detected unless given)"

_MEANS = "certify compare"
_TABLES = "certify compare audit leaderboard"
_RESULTS = f"{_TABLES} fit"
_READERS = f"{_RESULTS} predict monitor"
_WANTED = {float: "one number", int: "a whole number", bool: "true or false", str: "one value"}


@dataclass(frozen=True)
class Option:
    """How a field of `Spec` appears to users.

    ``usage`` is the flag and the name of its value, as in "--groups COL". ``python`` says what the
    keyword takes: the same "value", a "column" of data, or a value only when the data are "files".
    An option that is not ``stored`` has no bearing on the claims.
    """

    usage: str
    jobs: tuple[str, ...]
    panel: str
    text: str
    python: Literal["value", "column", "files"] = "value"
    stored: bool = True

    @property
    def flag(self) -> str:
        return self.usage.split()[0].split("/")[0]


def _option(default: Any, usage: str, jobs: str, panel: str, text: str, **more: Any) -> Any:
    option = Option(usage, tuple(jobs.split()), panel, text, **more)
    return field(default=default, metadata={"option": option})


def _of_files(default: Any, usage: str, jobs: str, panel: str, text: str) -> Any:
    return _option(default, usage, jobs, panel, text, python="files")


def _column(default: Any, usage: str, jobs: str, panel: str, text: str) -> Any:
    return _option(default, usage, jobs, panel, text, python="column")


def _reading(usage: str, text: str) -> Any:
    return _of_files(None, usage, _READERS, READING, text)


def _record(default: Any, usage: str, jobs: str, text: str) -> Any:
    return _option(default, usage, jobs, RECORD, text, stored=False)


@dataclass(frozen=True, kw_only=True)
class Spec:
    """The columns, the design, the metrics and the gate of one job.

    It starts as the user gave it. Loading resolves it: names become exact, and every guess is
    filled in. The resolved spec is stored with the result, so that `verify --data` and `monitor`
    read data in the same way. The defaults are part of the stored format, which omits them.
    """

    job: str

    # fmt: off
    target: str | None = _of_files(
        None, "--target COL", f"{_MEANS} audit", MEASURE, "The column of true values.")
    predictions: tuple[str, ...] = _of_files(
        (), "--prediction COL", f"{_MEANS} audit", MEASURE,
        "A column of predictions. Repeat it for several models; in an audit, for a probability "
        "for each class.")
    score_columns: tuple[str, ...] = _of_files(
        (), "--score-column COL", _TABLES, MEASURE,
        "A column of scores, where higher is better. Repeat it for several models.")
    loss_columns: tuple[str, ...] = _of_files(
        (), "--loss-column COL", _TABLES, MEASURE,
        "A column of losses, where lower is better. Repeat it for several models.")
    loss: str | None = _of_files(
        None, "--loss NAME", _MEANS, MEASURE,
        "Between target and prediction: absolute, squared, pinball, zero-one, brier or log.")
    quantile: float | None = _of_files(
        None, "--quantile Q", _MEANS, MEASURE, "The pinball loss's quantile: 0.5.")
    floor: float | None = _of_files(
        None, "--floor P", _MEANS, MEASURE, "The log loss's least probability: 0.001.")
    range: tuple[float, float] | None = _option(
        None, "--range LO HI", _RESULTS, MEASURE,
        "The limits of every possible loss, score or numeric target. Never take them from the "
        "sample.")
    baseline: tuple[str, ...] = _column(
        (), "--baseline COL|PATH|MODEL", "compare audit", MEASURE,
        "The model to compare with: its column, its file or folder, or its name among the rows. "
        "In an audit each metric then has NAME-change, the new value minus the baseline's.")
    metrics: tuple[str, ...] = _option(
        (), "--metric NAME", "audit fit", MEASURE,
        "Such as recall, f1, auc, mae or error@0.95. Repeatable.")
    by: tuple[str, ...] = _column(
        (), "--by COL", "audit leaderboard fit", MEASURE,
        "Also give each subgroup its claims. Repeatable; 'A&B' crosses two columns.")
    min_rows: int | None = _option(
        None, "--min-rows N", "audit", MEASURE,
        "Leave smaller subgroups out of the worst and the gap. With groups, it counts those.")
    positive: str | None = _option(
        None, "--positive LABEL", "audit fit", MEASURE,
        "The class that recall and the like are about: 1 or true.")
    threshold: float | None = _option(
        None, "--threshold T", "audit fit", MEASURE,
        "A row is predicted positive at this score or more. For probabilities: 0.5.")
    baseline_threshold: float | None = _option(
        None, "--baseline-threshold T", "audit", MEASURE,
        "The baseline's own threshold. By default, the new model's.")
    choose_threshold: bool = _option(
        False, "--choose-threshold", "audit", MEASURE,
        "Choose a threshold at which every requirement is certified.")
    truth: str | None = _of_files(
        None, "--truth FILE", "audit", MEASURE,
        "A second file that holds the target, joined on an id.")
    judge: tuple[str, ...] = _column(
        (), "--judge-column COL", f"{_MEANS} audit", MEASURE,
        "A judge's scores on all rows. The losses or scores are then people's, on a random few. "
        "Repeat it for two models.")
    lower_is_better: bool = _option(
        False, "--lower-is-better", "leaderboard", MEASURE, "The values are losses.")
    model_column: str | None = _of_files(
        None, "--model-column COL", _TABLES, MEASURE,
        "The column that names each row's model.")
    models: tuple[str, ...] = _of_files(
        (), "--model NAME", _TABLES, MEASURE,
        "Keep only this model. A leaderboard takes several, or those like 'gpt-*'.")
    complete: bool = _of_files(
        False, "--complete", "leaderboard", MEASURE, "Keep only the models that have every score.")

    where: tuple[str, ...] = _of_files(
        (), "--where TEST", _TABLES, SAMPLE,
        "Use only the rows that meet it, as 'sex==F' or 'age>=65'. Repeatable.")
    groups: str | None = _column(
        None, "--groups COL", f"{_RESULTS} monitor", SAMPLE,
        "Rows that share a value belong together, as one patient's visits do, and count as one.")
    max_group_size: int | None = _option(
        None, "--max-group-size N", f"{_MEANS} audit", SAMPLE,
        "The most rows that any group could have. Rows then weigh equally, and not groups.")
    strata: str | None = _column(
        None, "--strata COL", _TABLES, SAMPLE,
        "Fixed tasks or the like. The claim is about the plain average of their means.")
    weights: str | None = _column(
        None, "--weight COL", f"{_MEANS} audit", SAMPLE,
        "Each row's weight. The claim is about the weighted mean.")
    max_weight: float | None = _option(
        None, "--max-weight W", f"{_MEANS} audit", SAMPLE,
        "The largest weight that any row could have.")
    policy: bool = _option(
        False, "--policy", "certify", SAMPLE,
        "Each weight is a target policy's probability of the logged decision, over the logging "
        "policy's. Such weights average 1, and need no largest one.")
    prevalence: float | None = _option(
        None, "--prevalence P", "audit", SAMPLE,
        "The real share of the positive class, if the classes were sampled on purpose.")
    population: int | None = _option(
        None, "--population N", f"{_MEANS} audit", SAMPLE,
        "The rows are a random part of a benchmark of N questions, and the claim is about those.")
    attempts: str | None = _of_files(
        None, "--attempts NAME", _TABLES, SAMPLE,
        "One value from a question's attempts: mean, pass@K, all-of-K, max... By default, as a "
        "log says.")
    on: tuple[str, ...] = _of_files(
        (), "--on COL", _TABLES, SAMPLE,
        "The column that names the question, or joins two files. Found if obvious. Repeatable.")
    assume: tuple[str, ...] = _option(
        (), "--assume CODE", f"{_RESULTS} monitor", SAMPLE,
        "Overrule the refusal that names this code. The claim then states the assumption.")

    missing: str = _option(
        "refuse", "--missing HOW", _RESULTS, GAPS,
        "What to do with a row that lacks a value: refuse, worst (charge it), or drop.")
    clip: bool = _option(
        False, "--clip", _TABLES, GAPS, "Clip values to the range. The claim then says so.")

    delta: float = _option(
        0.05, "--delta P", _RESULTS, GATE, "The probability that the claim is false.")
    method: str = _option(
        "auto", "--method NAME", _MEANS, GATE,
        "auto (the tightest), gaffke, clopper-pearson, chernoff-kl, maurer-pontil, hoeffding, "
        "stratified, mattner-tasto, betting, or anytime if you look again as rows arrive.")
    each: bool = _option(
        False, "--each", "leaderboard", GATE,
        "Give every model's own interval, as papers print them. Those hold one at a time.")
    complexity: float = _option(
        0.0, "--complexity NATS", "certify", GATE,
        "The price of a search for the predictor on these very rows: -ln of its probability under "
        "a prior that was fixed beforehand.")
    tolerance: float | None = _option(
        None, "--tolerance X", "compare", GATE, "A difference that is too small to matter.")
    require: tuple[str, ...] = _option(
        (), "--require TEST", f"{_MEANS} audit fit", GATE,
        "What must be certified, or the gate fails: 'recall>=0.8' in an audit, and a number for "
        "one bound. Repeatable.")
    fail_if: tuple[str, ...] = _option(
        (), "--fail-if TEST", "compare audit", GATE,
        "Fail the gate only if this is certified, as in 'f1-change<0'. Repeatable.")
    strict: bool = _option(
        False, "--strict", _RESULTS, GATE, "Fail the gate if it rests on an overruled refusal.")

    out: str | None = _record(
        None, "--out DIR", _RESULTS, "Write certificate.json and report.html there.")
    junit: str | None = _record(
        None, "--junit FILE", _RESULTS, "Write a test case for each requirement there.")
    markdown: bool = _option(
        False, "--markdown", _RESULTS, RECORD, "Print Markdown, as for a pull request.",
        python="files", stored=False)
    config: str | None = _record(
        None, "--config FILE", _TABLES,
        "A TOML file whose keys are these flags' names, and files. A flag overrides it.")
    name: str | None = _record(
        None, "--name TEXT", _RESULTS, "A name for the record, such as a release's.")
    model_file: str | None = _record(
        None, "--model-file FILE", _TABLES, "The model's file, whose hash is recorded.")
    meta: tuple[str, ...] = _record(
        (), "--meta KEY=VALUE", _RESULTS, "Anything else to record. Repeatable.")
    scheduler: str | None = _option(
        None, "--scheduler ADDRESS", f"{_MEANS} audit", READING,
        "Read the files on this Dask cluster.", python="files", stored=False)

    separator: str | None = _reading(
        "--separator CHAR", "A character, or tab, space, spaces or none.")
    decimal: str | None = _reading("--decimal MARK", "The decimal mark: '.' or ','.")
    encoding: str | None = _reading(
        "--encoding NAME", "An encoding other than UTF-8, such as cp1252 or utf-16.")
    header: bool | None = _reading("--header/--no-header", "Whether the first row holds names.")
    skip_rows: int | None = _reading("--skip-rows N", "Lines to skip above the table.")
    sheet: str | None = _reading("--sheet SHEET", "A workbook's sheet: a name, or a number from 1.")
    filter: str | None = _reading("--filter NAME", "The filter to take from an lm-eval log.")
    records: str | None = _reading("--records KEY", "Where a JSON file has its rows: results.rows.")
    day_first: bool | None = _reading("--day-first/--month-first", "How to read 01/02/2024.")
    na_is_label: bool | None = _reading(
        "--na-is-label/--na-is-missing", "Whether NA, null or ? is a class.")
    skip_summaries: bool | None = _reading(
        "--skip-summaries/--keep-summaries", "Settle rows that could be totals or averages.")
    multiline: bool | None = _reading(
        "--multiline", "Quoted values may hold lines that look like rows.")
    # fmt: on

    # What loading found. `classes` are the true ones, the positive one first, and `class_columns`
    # has the class of each column of probabilities. `binary` values are 0 or 1 by definition, and
    # `chances` are those of attempts to succeed. `sides` has the name and the number of files of
    # each path that has a role of its own: the model's, the baseline's, and the true values'.
    # A baseline's predictions have their own columns, and may be of another kind.
    kind: Kind = "values"
    probabilities: bool = False
    classes: tuple[str, ...] = ()
    only_predicted: tuple[str, ...] = ()
    class_columns: tuple[str, ...] = ()
    binary: bool = False
    chances: bool = False
    sides: tuple[tuple[str, int], ...] = ()
    baseline_columns: tuple[str, ...] = ()
    baseline_kind: Kind = "values"
    baseline_probabilities: bool = False
    baseline_class_columns: tuple[str, ...] = ()
    # The user's own metrics, which hold code. A spec that has any is not stored.
    own_metrics: tuple[Any, ...] = ()

    @classmethod
    def of(cls, job: str, **given: Any) -> "Spec":
        """The spec from keywords, and for the rest from its ``config``.

        Each goes by its field's name or by its flag's.
        """
        known = _by_name(job)
        if given.get("metrics") is not None:
            given["metrics"] = list(_several(given["metrics"]))
        own = [m for m in given.get("metrics") or () if hasattr(m, "function")]
        if unknown := [name for name in given if name not in known]:
            raise TypeError(f"{job}() got an unexpected keyword argument {unknown[0]!r}")
        stored = {} if given.get("config") is None else _read_config(given["config"], job)
        stored.pop("files", None)
        pairs = [(known[name], v) for name, v in [*stored.items(), *given.items()] if v is not None]
        spec = cls(job=job, **{one.name: _converted(one, value) for one, value in pairs})
        return replace(spec, missing=spec.missing.strip().lower(), own_metrics=tuple(own))

    @property
    def value_columns(self) -> tuple[str, ...]:
        """The columns of losses, scores or predictions: the model's, and then any baseline's."""
        return (self.loss_columns or self.score_columns or self.predictions) + self.baseline_columns

    @property
    def is_paired(self) -> bool:
        """Whether a model is compared with a baseline."""
        return self.job == "compare" or bool(self.baseline)

    @property
    def baseline_in_columns(self) -> bool:
        """Whether each row holds both models' values."""
        several = len(self.value_columns) > 1 and not (self.job == "audit" and self.target)
        return (several or bool(self.baseline_columns)) and not self.model_column

    @property
    def each_model(self) -> tuple["Spec", ...]:
        """The spec as it is for the model's predictions, and for any baseline's."""
        if not (self.baseline_columns and self.job == "audit" and self.target):
            return (self,)
        own = ("kind", "probabilities", "class_columns", "threshold")
        theirs = {name: getattr(self, f"baseline_{name}") for name in own}
        return self, replace(self, predictions=self.baseline_columns, **theirs)

    @property
    def are_intervals(self) -> bool:
        """Whether an audit's predictions are a lower and an upper end for each quantity."""
        return self.job == "audit" and self.kind == "numbers" and len(self.class_columns) == 2

    @property
    def needs_range(self) -> bool:
        """Whether it lacks the range of its values. A count of wins needs none."""
        named = [name.replace("_", "-") for name in (*self.metrics, *self.require, *self.fail_if)]
        return self.range is None and not (named and all("-wins" in name for name in named))

    @property
    def design_columns(self) -> list[str]:
        """The columns that say how the rows were sampled."""
        return [name for name in (self.groups, self.strata, self.weights, *self.judge) if name]

    @property
    def is_plain(self) -> bool:
        """Whether each row is one observation of one source, and all weigh the same."""
        return not (self.groups or self.strata or self.weights)

    @property
    def side(self) -> Literal["upper", "lower"]:
        """The side on which a bound on the losses or scores guards against the worst."""
        return "lower" if self.score_columns else "upper"

    @property
    def loss_metric(self) -> "Metric":
        """The loss between target and prediction that ``loss`` names."""
        from pacbayes._metrics import metric_named

        settings = {"y_range": self.range, "quantile": self.quantile, "floor": self.floor}
        return metric_named(str(self.loss), **settings)

    @property
    def row_range(self) -> tuple[float, float]:
        """The range of a row's loss or score."""
        return self.loss_metric.range if self.loss else self.range or (0.0, 1.0)

    @property
    def value_range(self) -> tuple[float, float]:
        """The range of an observation's loss or score, once any attempts have been reduced."""
        return (0.0, 1.0) if self.chances else self.row_range

    def with_values(self, names: Iterable[str], *, losses: bool | None = None) -> "Spec":
        """The spec with these columns as its values, which are ``losses`` or else scores."""
        spec = replace(self, loss_columns=(), score_columns=(), baseline_columns=())
        if self.predictions:
            return replace(spec, predictions=tuple(names))
        if bool(self.loss_columns) if losses is None else losses:
            return replace(spec, loss_columns=tuple(names))
        return replace(spec, score_columns=tuple(names))

    def stored(self) -> "Spec":
        """The spec without the options that have no bearing on the claims."""
        unstored = [one for one in options_of(self.job) if not option_of(one).stored]
        return replace(self, **{one.name: one.default for one in unstored})  # type: ignore[arg-type]

    def of_files(self) -> list[str]:
        """The job's fields that only data in files have a use for."""
        return [one.name for one in options_of(self.job) if option_of(one).python == "files"]

    def given(self, *names: str) -> list[str]:
        """Those of these fields that are not at their defaults."""
        return [n for n in names if getattr(self, n) != self.__dataclass_fields__[n].default]

    def usage(self, name: str) -> str:
        """A field as users know it, for a message: its flag, and its keyword if it has one."""
        option = option_of(self.__dataclass_fields__[name])
        return option.flag if option.python == "files" else f"{option.flag} ({name}=)"


def options_of(job: str) -> list[Field[Any]]:
    """The fields that users set for a job."""
    return [one for one in fields(Spec) if one.metadata and job in option_of(one).jobs]


def option_of(declared: Field[Any]) -> Option:
    option: Option = declared.metadata["option"]
    return option


def files_of(given: Sequence[str] | None, spec: Spec) -> list[str]:
    """The files that were given, or else those of the spec's ``config``."""
    files = given or (spec.config and _read_config(spec.config, spec.job).get("files"))
    if not files:
        raise InputError("No FILE was named. Give a path, or list the files in a --config.")
    if config := next((file for file in files if file.lower().endswith(".toml")), None):
        raise InputError(f"{config} is no table. Pass it as --config {config} (config= in Python).")
    return list(files)


def _read_config(path: Any, job: str) -> dict[str, Any]:
    """A TOML file's values by their fields' names. Its paths start from its own folder."""
    import tomllib

    try:
        written = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"--config {path} is no readable TOML file ({error}).") from error
    known = {name: one.name for name, one in _by_name(job).items() if name != "config"}
    known, config = known | {"files": "files"}, {}
    for key, value in written.items():
        if (name := known.get(key.replace("-", "_"))) is None:
            (nearest,) = get_close_matches(key.lower().replace("-", "_"), known, n=1, cutoff=0)
            raise InputError(
                f"{path} has the key {key!r}, which {job} does not know. The nearest is "
                f"{nearest.replace('_', '-')!r}. Keys are flags' names, under no [section]."
            )
        if name in config:
            raise InputError(f"{path} gives {key!r} twice, in two spellings. Give one list.")
        config[name] = value

    def placed(name: str, given: str) -> str:
        """The folder's name is no part of a pattern, and a baseline may be a column or a model."""
        folder, own = Path(path).parent, Path(given).expanduser()
        if name in ("files", "baseline", "truth") and not os.path.lexists(folder / own):
            pattern = str(Path(escape(str(folder)), own))
            if glob(pattern, recursive=True):  # noqa: PTH207 (it may be absolute)
                return pattern
            if name == "baseline" or given == "-":
                return given
        return str(folder / own)

    for name in config.keys() & {"files", "baseline"}:
        config[name] = [placed(name, str(given)) for given in _several(config[name])]
    for name in config.keys() & {"truth", "out", "junit", "model_file"}:
        config[name] = placed(name, _converted(Spec.__dataclass_fields__[name], config[name]))
    return config


def _by_name(job: str) -> dict[str, Field[Any]]:
    """The job's fields, by their flags' names and by their own."""
    return {name: one for one in options_of(job) for name in (_flag_name(one), one.name)}


def _flag_name(declared: Field[Any]) -> str:
    return option_of(declared).flag.removeprefix("--").replace("-", "_")


def _several(value: Any) -> Iterable[Any]:
    return value if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def _converted(declared: Field[Any], value: Any) -> Any:
    """The value in the field's own type. One item will do for a list."""
    kind = declared.type
    kind = kind if get_origin(kind) is tuple else next(iter(get_args(kind)), kind)
    try:
        if kind == tuple[float, float]:
            low, high = _several(value)
            return float(low), float(high)
        if kind == tuple[str, ...]:
            if isinstance(value, Mapping):
                return tuple(f"{key}={item}" for key, item in value.items())
            return tuple(map(str, _several(value)))
        if (kind is bool and value not in (0, 1)) or (kind is int and value != int(value)):
            raise ValueError
        if isinstance(value, list | dict) or (isinstance(value, bool) and kind in (int, float)):
            raise ValueError
        return kind(value)  # type: ignore[operator]
    except (TypeError, ValueError, OverflowError):
        name = f"{declared.name} ({option_of(declared).flag})"
        raise InputError(
            f"{name} must be {_WANTED.get(kind, 'a pair (low, high)')}, got {value!r}."  # type: ignore[arg-type]
        ) from None
