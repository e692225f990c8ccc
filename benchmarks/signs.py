"""How often tables are refused, rightly and wrongly: python -m benchmarks.signs

Each family draws tables of one kind. A table holds its losses in the column "loss", and is read as
text cells, as from a CSV file. With PACBAYES_DATA set, samples of public tables are added.
"""

import argparse
import os
import time
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import expit

from pacbayes._data.signs import signs_in

ISO, AMERICAN = "%Y-%m-%dT%H:%M:%SZ", "%m/%d/%Y %H:%M"
LOSSES = {
    "0 or 1, mean 0.3": lambda rng, n: rng.random(n) < 0.3,
    "0 or 1, about 10 errors": lambda rng, n: rng.random(n) < 10 / n,
    "uniform": lambda rng, n: rng.random(n),
    "log-normal": lambda rng, n: np.minimum(rng.lognormal(-5, 1.5, n), 1),
    "paired, about 10 differ": lambda rng, n: rng.choice(3, n, p=[5 / n, 1 - 10 / n, 5 / n]) / 2,
}


def signs_of(table, *, text=True, used=("loss",), **options):
    """The signs in a table, which is a frame or a dictionary of columns."""
    frame = pl.DataFrame(table).with_columns(pl.col("loss").cast(pl.Float64))
    columns = (frame.cast(pl.String) if text else frame).to_dict()
    return signs_in(columns, frame["loss"].to_numpy(), used=used, **options)


def spelled(pattern, numbers):
    """Each number in a format, which may also use ``code``, its scrambled form."""
    distinct, places = np.unique(numbers, return_inverse=True)
    codes = [(int(number) + 1) * 0x9E3779B97F4A7C15 % 2**64 for number in distinct]
    words = ("".join(chr(97 + code // 26**at % 26) for at in range(8)) for code in codes)
    cells = [
        pattern.format(number, code=code, word=word, six=100_000 + code % 899_981)
        for number, code, word in zip(distinct, codes, words, strict=True)
    ]
    return pl.Series(cells).gather(places)


def dates(days, pattern="%Y-%m-%d"):
    seconds = pl.Series(1_700_000_000 + 86_400 * np.asarray(days)).cast(pl.Int64)
    return pl.from_epoch(seconds).dt.strftime(pattern)


def related(name, pattern, sizes, *, spread=1.5, level=-2.0, graded=False):
    """Groups of these sizes, which differ by ``spread`` in the logit of their mean loss."""

    def draw(rng):
        ids = np.repeat(np.arange(len(sizes)), sizes)
        logits = level + rng.normal(0, spread, len(sizes))[ids]
        noise = rng.logistic(size=len(ids))
        losses = expit(logits + noise / 2) if graded else logits + noise > 0
        return {name: spelled(pattern, ids), "x": rng.random(len(ids)), "loss": losses}

    return draw


def resampled(rng):
    wrong = np.tile(rng.random(50) < 0.1, 3)
    repeat = np.repeat(["Rep1", "Rep2", "Rep3"], 50)
    return {"rowIndex": np.tile(np.arange(50), 3), "Resample": repeat, "loss": wrong}


def augmented(rng):
    table = related("image_path", "val/{word}", [4] * 250, spread=3)(rng)
    endings = pl.Series([".png", "_flip.png", "_rot90.png", "_aug_2.png"] * 250)
    return {**table, "image_path": table["image_path"] + endings}


def visits(rng):
    table = related("patient", "{}", [20] * 50)(rng)
    return {**table, "visit": np.arange(1000) // 4}


def measured(rng, n=400):
    features = {name: rng.normal(50, 10, n).round(1) for name in ("a", "b", "c", "d")}
    return pl.DataFrame({**features, "loss": rng.random(n) < 0.1})


def copied(rng, times=5):
    return pl.concat([measured(rng)] * times).with_row_index("id")


def bootstrapped(rng):
    return measured(rng, 1000)[rng.integers(0, 1000, 1000)]


def oversampled(rng):
    return pl.concat([measured(rng, 900), measured(rng, 100)[rng.integers(0, 100, 900)]])


def two_models(rng, **more):
    wrong = rng.random(1000) < np.repeat([0.02, 0.4], 500)
    return {"model": np.repeat(["a", "b"], 500), "loss": wrong, **more}


def drifting(name, spell, *, early=0.02, late=0.25, share=0.2, n=2000):
    """Rows over 200 days, whose error rate changes for the newest ``share``."""

    def draw(rng):
        days = rng.uniform(0, 200, n)
        wrong = rng.random(n) < np.where(days > 200 * (1 - share), late, early)
        return {name: spell(days), "loss": wrong}

    return draw


def creeping(rng):
    days = rng.uniform(0, 200, 2000)
    return {"date": dates(days), "loss": rng.beta(2 + days / 200, 18)}


def with_patients(table):
    return {**table, "patient": np.arange(len(table["loss"])) % 50}


def patients_in_turn(rng, late=0.0):
    """Each patient's rows fall on one day, and patients differ."""
    ids = np.arange(2000) // 10
    logits = -2.5 + rng.normal(size=200)[ids] + late * (ids >= 160)
    return {"patient": ids, "date": dates(ids), "loss": rng.random(2000) < expit(logits)}


def subjects(rng):
    """Subjects of unequal size and difficulty, each sorted by difficulty and numbered from 0."""
    sizes = rng.integers(30, 200, 20)
    numbers, subject = (
        np.concatenate([np.arange(size) for size in sizes]),
        np.repeat(range(20), sizes),
    )
    logits = rng.normal(size=20)[subject] + 4 * numbers / sizes[subject] - 3
    wrong = rng.random(len(numbers)) < expit(logits)
    return {"subject": spelled("{word}", subject), "id": numbers, "loss": wrong}


def tasks_in_turn(rng):
    table = related("task", "{word}", [100] * 12)(rng)
    return {**table, "timestamp": dates(np.arange(1200) / 10_000, ISO)}


def cars(rng):
    table = related("model", "{word}", [50] * 20)(rng)
    return {**table, "year": rng.integers(2000, 2024, 1000), "dealer_id": rng.integers(0, 20, 1000)}


def few_repeats(rng):
    rows = np.r_[0:1000, 0:50]
    return {"patient_id": rows, "loss": (rng.random(1000) < 0.1)[rows]}


def discrete(rng):
    """The model's output, and so the loss, depends on few features, whose values recur."""
    age, hours, sex = (
        rng.integers(18, 70, 3000),
        rng.integers(4, 10, 3000),
        rng.integers(0, 2, 3000),
    )
    chance = expit((age - 44) / 9 + hours / 7 - sex)
    label = rng.random(3000) < chance
    return {"age": age, "hours": hours, "sex": sex, "p": chance, "loss": (label - chance) ** 2}


def towns(rng):
    facts = measured(rng, 200).drop("loss")[rng.integers(0, 200, 1000)]
    return facts.with_columns(loss=rng.random(1000) < 0.1)


def independent(losses, n):
    """Shuffled rows beside six ids and three times, none of which bears on the loss."""

    def draw(rng):
        counts = {"patient": 3, "speaker": 10, "store_id": 20, "user": n // 10, "doc": n // 3}
        table = {name: rng.integers(0, count, n) for name, count in counts.items()}
        table |= {"customer": rng.zipf(1.5, n) % 1000, "week": rng.integers(0, 50, n)}
        table |= {"time": rng.integers(1.6e9, 1.7e9, n), "day": rng.geometric(0.02, n)}
        return {**table, "loss": losses(rng, n)}

    return draw


UNEQUAL = np.maximum(300 // np.arange(1, 301), 1)
BY_PATIENT = {"groups": "patient"}
# Each family's tables, its options, and the code that it must draw.
BAD = {
    "50 `patient_id` of 40 rows": (related("patient_id", "{}", [40] * 50), {}, "repeating-id"),
    "10 `patient` of 200 rows": (related("patient", "P{}", [200] * 10), {}, "repeating-id"),
    "6 `speaker`, graded losses": (
        related("speaker", "p{}", [99] * 6, graded=True),
        {},
        "repeating-id",
    ),
    "six-digit codes in `ref`": (related("ref", "{six}", [20] * 50), {}, "repeating-id"),
    "hashes in `src`, 300 of 4 rows": (related("src", "{code:x}", [4] * 300), {}, "repeating-id"),
    "e-mail addresses, of 1 to 300 rows": (
        related("from", "{word}@example.org", UNEQUAL),
        {},
        "repeating-id",
    ),
    "`session`, 1% errors": (related("session", "{}", [50] * 100, level=-5.7), {}, "repeating-id"),
    "100 `question` of 5 rows": (
        related("question", "Why {word}?", [5] * 100, spread=2),
        {},
        "repeating-id",
    ),
    "50 `patient` of 40 rows, no error at all": (
        related("patient", "{}", [40] * 50, level=-99),
        {},
        "repeating-id",
    ),
    "`image_path` of augmented copies": (augmented, {}, "repeating-id"),
    "`rowIndex` in three resamples": (resampled, {}, "repeating-id"),
    "visits within patients, grouped by visit": (visits, {"groups": "visit"}, "repeating-id"),
    "every row five times, renumbered": (copied, {}, "copied-rows"),
    "copies in different groups": (
        lambda rng: copied(rng).with_columns(patient=pl.col("id") // 4),
        BY_PATIENT,
        "copied-rows",
    ),
    "a bootstrap sample": (bootstrapped, {}, "copied-rows"),
    "an oversampled class": (oversampled, {}, "copied-rows"),
    "two models": (two_models, {}, "several-models"),
    "two models, grouped": (
        lambda rng: with_patients(two_models(rng, x=rng.random(1000))),
        BY_PATIENT,
        "several-models",
    ),
    "errors rise from 2% to 25%, by `date`": (drifting("date", dates), {}, "drift"),
    "that rise within each patient, grouped": (
        lambda rng: with_patients(drifting("date", dates)(rng)),
        BY_PATIENT,
        "drift",
    ),
    "from 10% to 20%, by epoch seconds": (
        drifting("time", lambda days: 1.7e9 + 86_400 * days, early=0.1, late=0.2),
        {},
        "drift",
    ),
    "in the last 5%, by `week`": (
        drifting("week", lambda days: days // 5, share=0.05),
        {},
        "drift",
    ),
    "graded losses that creep up by half": (creeping, {}, "drift"),
    "later patients are harder, grouped": (
        lambda rng: patients_in_turn(rng, 1.5),
        BY_PATIENT,
        "drift",
    ),
}
# In these the named column bears on the loss, unless the name says otherwise.
ORDINARY = {
    "`age`": (related("age", "{}", [40] * 50), {}),
    "`zip`": (related("zip", "{six}", [40] * 50), {}),
    "`income`": (related("income", "{six}", [40] * 50), {}),
    "`class_id`": (related("class_id", "n{code}", [10] * 100), {}),
    "`store_id` with four values": (related("store_id", "S{six}", [250] * 4), {}),
    "`subject` with 57 words": (related("subject", "{word}", [20] * 57), {}),
    "`birth_date`": (drifting("birth_date", dates), {}),
    "errors that fall over time": (drifting("date", dates, early=0.25, late=0.02), {}),
    "ids that restart in sorted subjects": (subjects, {}),
    "tasks run in turn, with timestamps": (tasks_in_turn, {}),
    "cars with a `model`": (cars, {}),
    "an id that repeats in 5% of rows": (few_repeats, {}),
    "discrete features that recur": (discrete, {}),
    "facts about 200 towns": (towns, {}),
    "patients in turn, grouped, no drift": (patients_in_turn, BY_PATIENT),
}
INDEPENDENT = {
    f"independent rows: {name}": (
        lambda rng, losses=losses: independent(losses, rng.choice([100, 500, 2000]))(rng),
        {"text": False},
    )
    for name, losses in LOSSES.items()
}
PUBLIC = {
    "adult": ("more/adult.data", {"has_header": False}),
    "mushrooms": ("more/agaricus-lepiota.data", {"has_header": False}),
    "spambase": ("more/spambase.data", {"has_header": False}),
    "red wine": ("uci/winequality-red.csv", {"separator": ";"}),
    "white wine": ("uci/winequality-white.csv", {"separator": ";"}),
}


def public(path, options):
    """Some rows and half or more of the columns of a table. The loss depends on the features."""
    table = pl.read_csv(path, infer_schema=False, **options).drop_nulls()

    def draw(rng):
        names = rng.permutation(table.columns)[: rng.integers(table.width // 2, table.width + 1)]
        rows = rng.permutation(len(table))[: rng.integers(200, 6000)]
        part = table[rows].select(names.tolist())
        return part.with_columns(loss=part.hash_rows() % 10 == 0)

    return draw


def seconds(n, rng):
    """The processor time for ten columns of text, with ids and timestamps among them."""
    table = measured(rng, n).with_columns(
        x=rng.random(n),
        id=spelled("{code:x}", np.arange(n)),
        user=spelled("u{}", rng.integers(0, n // 10, n)),
        task=spelled("{word}", rng.integers(0, 10, n)),
        time=dates(rng.uniform(0, 200, n), ISO),
    )
    columns, losses, spent = table.cast(pl.String).to_dict(), table["loss"].to_numpy() * 1.0, []
    for _ in range(7):
        start = time.process_time()
        signs_in(columns, losses, used=["loss"])
        spent.append(time.process_time() - start)
    return min(spent)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200, help="25 times this for independent rows")
    runs, rng = parser.parse_args().runs, np.random.default_rng(0)
    ordinary = dict(ORDINARY)
    if folder := os.environ.get("PACBAYES_DATA"):
        for name, (path, options) in PUBLIC.items():
            ordinary[f"parts of {name}"] = public(Path(folder, path), options), {}
    print("| tables | right | refused |\n|---|---|---|")
    for name, (draw, options, code) in BAD.items():
        found = (signs_of(draw(rng), **options) for _ in range(runs))
        refused = sum(code in [sign.code for sign in signs] for signs in found)
        print(f"| {name} | `{code}` | {refused} of {runs} |", flush=True)
    for families, count in ((ordinary, runs), (INDEPENDENT, 25 * runs)):
        for name, (draw, options) in families.items():
            refused = sum(bool(signs_of(draw(rng), **options)) for _ in range(count))
            print(f"| {name} | no sign | {refused} of {count:,} |", flush=True)
    print()
    for n in (1000, 200_000):
        print(f"{n:,} rows by 10 columns: {1000 * seconds(n, rng):.0f} ms of processor time")


if __name__ == "__main__":
    main()
