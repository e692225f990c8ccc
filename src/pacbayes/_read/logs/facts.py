"""What a log says of its own rows."""

from collections.abc import Mapping
from dataclasses import dataclass

from pacbayes._data.attempts import MEAN, Reducer


@dataclass(frozen=True)
class Meaning:
    """How the tool reads one score. None is what the log does not say."""

    higher_is_better: bool | None = None
    binary: bool = False  # 0 or 1 by definition.
    reducers: tuple[Reducer, ...] = (MEAN,)
    # The metadata columns by which the tool itself clusters the samples, or weighs them equally.
    groups: str | None = None
    strata: str | None = None
    # Why the tool's figure is no mean of this column, as words that follow the score's name. With
    # ``has_mean`` the values are still each sample's score, and a user may ask for their mean.
    problem: str | None = None
    has_mean: bool = True


@dataclass(frozen=True)
class Run:
    """Who answered, and when. An empty text is what the log does not say."""

    id: str = ""  # The same in a retry, and in a copy in another format.
    started: str = ""
    settings: str = ""  # What else makes the model, such as the arguments that loaded it.
    filter: str = ""  # That which --filter chose.
    variant: str = ""  # What else makes the task, such as its arguments.


@dataclass(frozen=True)
class EvalLog:
    """What an evaluation log says of its table, in which a row is one attempt.

    ``columns`` names the column of each of these facts, which is most often the fact itself:

    - "model", "task", "id" (the sample's, in its task), and "sample", which is the last two.
    - "question": a digest of what was asked, if the log shows that. See `same_questions`.
    - "target": the right answer.
    - "attempt": what tells a run's attempts at one sample apart.
    - "ran": false for a sample that was only planned.
    """

    tool: str
    meanings: Mapping[str, Meaning]  # For each metric or scorer. A compound one has no column.
    columns: Mapping[str, str]
    metadata: tuple[str, ...]
    models: tuple[str, ...]
    run: Run

    @property
    def scores(self) -> tuple[str, ...]:
        """The columns whose mean can be certified."""
        return tuple(name for name, meaning in self.meanings.items() if meaning.has_mean)
