"""Small saved models that every later release must open, made from synthetic rows.

    python -m tests.formats.model_samples

writes the samples of the current format version. Once a version is released, its folder stays
as it is for good.
"""

from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl

from pacbayes._cli.main import run
from pacbayes._learn.saved import FORMAT_VERSION

FITS = {
    "ball": (300, "--target price --range 0 40 --drop kind --model ball"),
    "linear": (300, "--target price --range 0 40 --drop kind --model linear"),
    "trees": (16, "--target price --range 0 40 --drop kind"),
    "forest": (30, "--target kind --classify --drop price"),
    "boosted": (500, "--target kind --classify --drop price"),
    "cutoff": (30, "--target kind --classify --drop price --positive odd --threshold 0.3"),
}


def spelled(value, rng):
    """With a decimal comma, in one of the ways that people write numbers."""
    forms = ["{:.2f}", "{:,.0f}", "{:,.2f} €", "({:.1f})", "{:.0f}%", "-", "n/a"]
    return rng.choice(forms).format(value).translate(str.maketrans(",.", ".,"))


def synthetic(rows, seed):
    rng = np.random.default_rng(seed)
    size, town = rng.uniform(size=rows).round(3), rng.integers(20, size=rows)
    price = (20 * size + town / 2 + 4 * rng.uniform(size=rows)).round(2)
    columns = {
        "size": np.where(rng.uniform(size=rows) < 0.05, np.nan, size),
        "town": [f"town {code}" for code in town],
        "day": [date(2024, 1, 1) + timedelta(int(days)) for days in rng.integers(365, size=rows)],
        "cost": [spelled(value, rng) for value in 3000 * size],
        "paid": [f"{day}/{month}/2024" for day, month in rng.integers(1, (29, 13), (rows, 2))],
        "code": rng.choice(["007", "7", "7.0", "True", "NA", " é", "-"], rows),
        "price": price,
        "kind": np.where(size // 0.2 % 2, "odd", "even"),
    }
    return pl.DataFrame(columns)


def main():
    folder = Path(__file__).with_name(f"models-v{FORMAT_VERSION}")
    folder.mkdir(exist_ok=True)
    new, training = folder / "rows.csv", folder / "training.csv"
    synthetic(20, seed=1).write_csv(new)
    for name, (rows, options) in FITS.items():
        out = folder / name
        synthetic(rows, seed=0).write_csv(training)
        assert run(["fit", str(training), *options.split(), "--seed", "0", "--out", str(out)]) == 0
        assert run(["predict", str(out), str(new), "--out", str(out / "expected.csv")]) == 0
        (out / "report.html").unlink()
    training.unlink()


if __name__ == "__main__":
    main()
