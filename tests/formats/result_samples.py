"""Small stored results of every kind and design, each made by a command from synthetic rows.

    python -m tests.formats.result_samples results-v2

runs that folder's commands.txt with the installed release. It writes the data, a folder for each
result, and manifest.json. Once a format is released, its folder stays as it is for good.
"""

import contextlib
import io
import json
import shlex
import sys
from pathlib import Path

import numpy as np
import polars as pl

from pacbayes._cli.main import run
from tests.readers import logs

ANIMALS = np.array(["cat", "dog", "owl"])
PAGES = ("certify-loss", "audit-gate", "monitor-alarm")


def synthetic(rows, seed, noise=1.0):
    """Independent rows with a column for every role. More noise makes every model worse."""
    rng = np.random.default_rng(seed)
    label, animal = rng.random(rows) < 0.4, rng.integers(3, size=rows)
    price = rng.integers(20, 180, rows) / 2
    p = 1 / (1 + np.exp(1.5 - 3 * label - rng.normal(0, noise * 1.2, rows)))
    odds = np.exp(2 * np.eye(3)[animal] + rng.normal(0, noise, (rows, 3)))
    shares = np.floor(100 * odds / odds.sum(axis=1, keepdims=True))
    shares[:, 2] = 100 - shares[:, :2].sum(axis=1)
    columns = {
        "loss": rng.binomial(10, 0.15 * noise, rows) / 10,
        "loss_old": rng.binomial(10, 0.25, rows) / 10,
        "right": (rng.random(rows) > 0.12 * noise).astype(int),
        "right_old": (rng.random(rows) > 0.3).astype(int),
        "price": price,
        "guess": np.clip(price + rng.normal(0, 4 * noise, rows), 0, 100).round(),
        "guess_old": np.clip(price + rng.normal(0, 9, rows), 0, 100).round(),
        "label": label.astype(int),
        "p": p.round(2),
        "flag": (p > 0.5).astype(int),
        "animal": ANIMALS[animal],
        "named": ANIMALS[odds.argmax(axis=1)],
        **{f"p_{name}": share / 100 for name, share in zip(ANIMALS, shares.T, strict=True)},
        "sex": rng.choice(["F", "M"], rows),
        "region": rng.choice(["north", "south", "west"], rows),
        "weight": rng.choice([1, 2, 4], rows),
        "ratio": rng.choice([0.5, 1, 3], rows, p=[0.4, 0.5, 0.1]),
    }
    return pl.DataFrame(columns)


def visits(rows, seed):
    """Rows that belong to patients, of which no two seeds share one."""
    patient = np.sort(np.random.default_rng(seed).integers(rows // 3, size=rows)) + 1000 * seed
    kept = synthetic(rows, seed).select("loss", "loss_old", "right", "label", "p", "sex", "weight")
    return kept.with_columns(patient=pl.Series([f"P{number}" for number in patient]))


def tables():
    rng, rows = np.random.default_rng(0), synthetic(240, seed=1)
    at, few = pl.int_range(pl.len()), rows.head(80)
    ids = pl.format("q{}", at).alias("id")
    task = pl.Series("task", np.repeat(["sums", "riddles", "rhymes"], [40, 25, 15]))
    wide = few.select(ids, ant="right", bee="right_old", cow="flag")
    long = wide.unpivot(index="id", variable_name="model", value_name="score")
    tries = {"question": np.arange(160) // 4, "correct": (rng.random(160) < 0.7).astype(int)}
    gaps = [pl.when(at % 19 != 3).then(name).alias(name) for name in ("loss", "right", "p")]
    return {
        "rows": rows,
        "monday": synthetic(60, seed=2),
        "tuesday": synthetic(60, seed=3),
        "worse": synthetic(15, seed=4, noise=3),
        "worst": synthetic(150, seed=5, noise=4),
        "visits": visits(150, seed=6),
        "visits-monday": visits(60, seed=7),
        "visits-tuesday": visits(60, seed=8),
        "gaps": few.select(*gaps, "loss_old", "right_old", "label", "sex"),
        "tasks": few.select(task, "right", "right_old", "loss"),
        "attempts": pl.DataFrame(tries).with_columns(odd=pl.col("question") % 2),
        "judged": rows.select(human=pl.when(at % 3 == 0).then("label"), judge="p"),
        "liked": rows.select(human=pl.when(pl.col("p") > 0.5).then("label"), judge="p"),
        "new": few.select(ids, "right"),
        "old": few.select(ids, right="right_old").reverse(),
        "new-bare": few.select("right"),
        "old-bare": few.select(right="right_old"),
        "predictions": few.select(ids, "p"),
        "truth": few.select(ids, "label", "sex").reverse(),
        "some-truth": few.select(ids, "label").head(75),
        "lone": few.select(
            "label", "flag", "right", sex=pl.when(at > 0).then("sex").fill_null("X")
        ),
        "wide": wide,
        "wide-tasks": wide.with_columns(task),
        "wide-groups": wide.with_columns(passage=at // 2),
        "wide-gaps": wide.with_columns(pl.when(at % 19 != 3).then("cow")),
        "long": long,
        "copied": pl.concat([few.select("loss", "price", "guess", "p").head(30)] * 3),
        "drift": pl.DataFrame({"loss": (rng.random(300) < np.linspace(0, 0.9, 300)).astype(int)}),
        "models": long.drop("id"),
        "train": rows.select("guess", "p", "sex", "region", "price", "label").head(120),
    }


def texts(losses, scores):
    """One column of values, in each of the ways that a release had to work out for itself."""
    body = "".join(f"café {row},{loss}\n" for row, loss in enumerate(losses))
    plain, bare = "name,loss\n" + body, "".join(f"{loss}\n" for loss in losses)
    return {
        "total": f"{plain}Average,{np.mean(losses):.4f}\n".encode(),
        "unlabelled-total": f"{plain},{np.mean(losses):.4f}\n".encode(),
        "bare-total": "\n".join(map(str, ["right", *scores, np.mean(scores)])).encode(),
        "latin-1": plain.encode("latin-1"),
        "utf-16": plain.encode("utf-16"),
        "marked": plain.replace("\n", "\r\n").encode("utf-8-sig"),
        "titles": f"Results of the spring run\n\n{plain}".encode(),
        "semicolons": plain.replace(",", ";").replace(".", ",").encode(),
        "no-header": bare.encode(),
        "empty-end": f"{plain},\n,\n".encode(),
    }


def write_data(data):
    data.mkdir()
    for name, table in tables().items():
        table.write_csv(data / f"{name}.csv")
    rows = synthetic(80, seed=9)
    for name, content in texts(rows["loss"].to_list(), rows["right"].to_list()).items():
        (data / f"{name}.csv").write_bytes(content)
    rows.select("label", pl.col("p").round(1).cast(pl.Float32)).write_parquet(data / "p.parquet")
    rows.select("loss").write_ndjson(data / "losses.jsonl")
    new, old, third = (rows[name].to_list()[:24] for name in ("right", "right_old", "flag"))
    for model, scores in {"new": new, "old": old, "third": third}.items():
        logs.lm_eval_run(data / "lm-eval" / model, scores, model=model)
    logs.lm_eval_run(data / "suite", new, task="sums")
    logs.lm_eval_run(data / "suite", old[:12], task="riddles", text="r")
    logs.lm_eval_run(data / "two-runs", old, model="old")
    logs.lm_eval_run(data / "two-runs", new, model="new", date=logs.DATE.replace("-01-", "-02-"))
    grades = [("IC"[first], "IC"[second]) for first, second in zip(new, old, strict=True)]
    (data / "inspect.eval").write_bytes(logs.as_archive(logs.inspect_log(grades, epochs=2)))
    passes = {"toy": list(map(bool, new))}
    (data / "promptfoo.json").write_text(json.dumps(logs.promptfoo_results(passes)))
    logs.helm_run(data / "helm", new)
    logs.lighteval_run(data / "lighteval", new)


def command(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as out:
        status = run(arguments)
    assert status in (0, 1), arguments
    return status, out.getvalue()


def monitored(name, *arguments):
    status, out = command("monitor", name, *arguments, "--json")
    return {"status": status} | {key: json.loads(out)[key] for key in ("n", "alarm", "change")}


def sample(name, replay, making, counted=None, further=None):
    """Make one result, and give its entry in the manifest."""
    command(*making, "--out", name)
    data = [argument for argument in making if argument.startswith("data/")]
    entry = {"data": data, "replay": replay}
    if making[0] == "fit":
        command("predict", name, data[0], "--out", f"{name}/expected.csv")
    if counted:
        entry |= {"counted": counted, "before": monitored(name, *counted)}
        state = {path: path.read_bytes() for path in Path(name).iterdir()}
        entry |= {"further": further, "after": monitored(name, *further)}
        for path, content in state.items():
            path.write_bytes(content)
    if name not in PAGES:
        Path(name, "report.html").unlink()
    return entry


def main(folder):
    with contextlib.chdir(Path(__file__).with_name(folder)):
        write_data(Path("data"))
        entries = []
        for line in Path("commands.txt").read_text().splitlines():
            if line and not line.startswith("#"):
                heading, *commands = map(shlex.split, line.split(" | "))
                entries.append(f'"{heading[0]}": {json.dumps(sample(*heading, *commands))}')
        Path("manifest.json").write_text("{\n" + ",\n".join(entries) + "\n}\n")


if __name__ == "__main__":
    main(sys.argv[1])
