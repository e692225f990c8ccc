"""Choosing a threshold, beside MAPIE's default: python -m benchmarks.threshold [SAMPLES]."""

import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from mapie.risk_control import BinaryClassificationController
from scipy.optimize import brentq
from scipy.special import expit, ndtr, ndtri

import pacbayes as pb
from pacbayes._numerics import Bools, Floats

Distortion = Callable[[Floats], Floats]

# Each takes the calibrated log odds to the score that both methods see.
DISTORTIONS: dict[str, Distortion] = {
    "overconfident: log odds times 4": lambda z: expit(4 * z),
    "timid: log odds over 4": lambda z: expit(z / 4),
    "log odds plus 3": lambda z: expit(z + 3),
    "log odds minus 4": lambda z: expit(z - 4),
    "probability to the 5th power": lambda z: expit(z) ** 5,
    "square root of the probability": lambda z: expit(z) ** 0.5,
    "squeezed into 0.45 to 0.55": lambda z: 0.45 + 0.1 * expit(z),
    "rounded to 2 decimals": lambda z: expit(z).round(2),
    "rounded to 1 decimal": lambda z: expit(z).round(1),
    "capped at 0.9": lambda z: np.minimum(expit(z), 0.9),
}


@dataclass(frozen=True)
class Setting:
    """Negatives score as a standard normal, and positives as one that is shifted."""

    n: int
    prevalence: float
    auc: float
    wanted: float

    def __str__(self) -> str:
        return f"{self.n:,}, {self.prevalence}, {self.auc}, {self.wanted}"

    @property
    def shift(self) -> float:
        return float(2**0.5 * ndtri(self.auc))

    def log_odds(self, raw: Floats) -> Floats:
        return np.log(self.prevalence / (1 - self.prevalence)) + self.shift * (raw - self.shift / 2)

    def truth(self, raw: float) -> tuple[float, float]:
        """Recall and precision at a raw score."""
        recall, false = ndtr(self.shift - raw), (1 - self.prevalence) * ndtr(-raw)
        return recall, 1 - false / (false + self.prevalence * recall)

    def most_recall(self) -> float:
        return self.truth(brentq(lambda raw: self.truth(raw)[1] - self.wanted, -5, 8))[0]


SETTINGS = [
    Setting(1000, 0.3, 0.93, 0.8),
    Setting(2000, 0.3, 0.95, 0.9),
    Setting(5000, 0.05, 0.97, 0.8),
    Setting(10_000, 0.24, 0.92, 0.8),
    Setting(500, 0.4, 0.97, 0.9),
]


def by_pacbayes(truth: Bools, scores: Floats, wanted: float) -> float | None:
    return pb.choose_threshold(truth, scores, require=f"precision>={wanted}").threshold


def by_mapie(truth: Bools, scores: Floats, wanted: float) -> float | None:
    def chances(rows: Floats) -> Floats:
        return np.column_stack([1 - rows, rows])

    controller = BinaryClassificationController(chances, "precision", wanted, confidence_level=0.95)
    return controller.calibrate(scores, truth.astype(int)).best_predict_param


def trial(setting: Setting, distortion: Distortion, samples: int) -> Floats:
    """For MAPIE and for pacbayes: the mean true recall, and the share of false claims."""
    rng, found = np.random.default_rng(0), np.zeros((samples, 2, 2))
    raws = np.linspace(-6, 10, 320_001)
    scale = distortion(setting.log_odds(raws))
    for sample in found:
        truth = rng.random(setting.n) < setting.prevalence
        scores = distortion(setting.log_odds(rng.normal(size=setting.n) + setting.shift * truth))
        for own, method in zip(sample, (by_mapie, by_pacbayes), strict=True):
            if (threshold := method(truth, scores, setting.wanted)) is not None:
                recall, precision = setting.truth(raws[np.searchsorted(scale[:-1], threshold)])
                own[:] = recall, precision < setting.wanted
    return found.mean(axis=0)


def main(samples: int = 1000) -> None:
    warnings.simplefilter("ignore")
    print("| n, prevalence, AUC, precision | MAPIE | pacbayes | ratio | most | false claims |")
    print("|---" * 6 + "|")
    ratios = []
    for setting in SETTINGS:
        (theirs, _), (ours, misses) = trial(setting, expit, samples)
        ratios.append(ours / theirs)
        figures = theirs, ours, ours / theirs, setting.most_recall(), misses
        print(f"| {setting} | {' | '.join(f'{one:.3f}' for one in figures)} |", flush=True)
    print(f"\nThe geometric mean of the ratios is {np.exp(np.log(ratios).mean()):.3f}.\n")
    print("| scores | MAPIE | pacbayes | least ratio |\n" + "|---" * 4 + "|")
    for name, distortion in DISTORTIONS.items():
        theirs, ours = np.array([trial(one, distortion, samples // 20)[:, 0] for one in SETTINGS]).T
        least = np.min(ours[theirs > 0] / theirs[theirs > 0], initial=np.inf)
        print(f"| {name} | {theirs.mean():.3f} | {ours.mean():.3f} | {least:.3f} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
