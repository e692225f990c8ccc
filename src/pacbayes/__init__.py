"""Risk certificates for machine-learning models.

Names load on first use, so importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from pacbayes._errors import InputError
from pacbayes._legacy import pickles as _pickles
from pacbayes._version import __version__

if TYPE_CHECKING:
    from pacbayes import bounds, posteriors, solvers, testing
    from pacbayes._api import (
        ChosenThreshold,
        audit,
        audit_scores,
        certify,
        choose_threshold,
        compare,
        leaderboard,
    )
    from pacbayes._claims.batches import Accumulator
    from pacbayes._claims.plan import plan
    from pacbayes._claims.posterior import certify_posterior
    from pacbayes._claims.posterior.draws import certify_draws
    from pacbayes._learn.forest import certify_forest
    from pacbayes._learn.linear.ball import BallRegressor
    from pacbayes._learn.linear.gaussian import GaussianLinearRegressor
    from pacbayes._learn.staged.classifier import CertifiedClassifier
    from pacbayes._learn.staged.regressor import CertifiedRegressor
    from pacbayes._metrics.own import Metric
    from pacbayes._monitor.monitor import Monitor
    from pacbayes._numerics.kl import kl, kl_inverse_lower, kl_inverse_upper
    from pacbayes._read import read
    from pacbayes._results import Audit, Certificate, Leaderboard
    from pacbayes._verify import Verification, verify

__all__ = [
    "Accumulator",
    "Audit",
    "BallRegressor",
    "Certificate",
    "CertifiedClassifier",
    "CertifiedRegressor",
    "ChosenThreshold",
    "GaussianLinearRegressor",
    "InputError",
    "Leaderboard",
    "Metric",
    "Monitor",
    "Verification",
    "__version__",
    "audit",
    "audit_scores",
    "bounds",
    "certify",
    "certify_draws",
    "certify_forest",
    "certify_posterior",
    "choose_threshold",
    "compare",
    "kl",
    "kl_inverse_lower",
    "kl_inverse_upper",
    "leaderboard",
    "plan",
    "posteriors",
    "read",
    "solvers",
    "testing",
    "verify",
]

_pickles.install()

_SUBPACKAGES = ("bounds", "posteriors", "solvers", "testing", "torch")
_HOMES = {
    "Accumulator": "_claims.batches",
    "Audit": "_results",
    "audit": "_api",
    "audit_scores": "_api",
    "BallRegressor": "_learn.linear.ball",
    "Certificate": "_results",
    "CertifiedClassifier": "_learn.staged.classifier",
    "CertifiedRegressor": "_learn.staged.regressor",
    "GaussianLinearRegressor": "_learn.linear.gaussian",
    "Metric": "_metrics.own",
    "Monitor": "_monitor.monitor",
    "certify": "_api",
    "certify_draws": "_claims.posterior.draws",
    "certify_forest": "_learn.forest",
    "certify_posterior": "_claims.posterior",
    "ChosenThreshold": "_api",
    "Verification": "_verify",
    "choose_threshold": "_api",
    "compare": "_api",
    "kl": "_numerics.kl",
    "kl_inverse_lower": "_numerics.kl",
    "kl_inverse_upper": "_numerics.kl",
    "Leaderboard": "_results",
    "leaderboard": "_api",
    "plan": "_claims.plan",
    "verify": "_verify",
    "read": "_read",
}

if not TYPE_CHECKING:  # Hidden from type checkers, so that they still catch a mistyped name.

    def __getattr__(name: str) -> object:
        if name in _SUBPACKAGES:
            return import_module(f"pacbayes.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'pacbayes' has no attribute {name!r}")
        globals()[name] = value = getattr(import_module(f"pacbayes.{_HOMES[name]}"), name)
        return value


def __dir__() -> list[str]:
    return list(__all__)
