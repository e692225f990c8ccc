"""Risk certificates for machine-learning models.

Names load on first use, so importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from pacbayes._errors import InputError as InputError
from pacbayes._legacy import pickles as _pickles
from pacbayes._version import __version__ as __version__

if TYPE_CHECKING:  # To a type checker, "x as x" says that x is public.
    from pacbayes import bounds as bounds
    from pacbayes import posteriors as posteriors
    from pacbayes import solvers as solvers
    from pacbayes import testing as testing
    from pacbayes._api import ChosenThreshold as ChosenThreshold
    from pacbayes._api import audit as audit
    from pacbayes._api import audit_scores as audit_scores
    from pacbayes._api import certify as certify
    from pacbayes._api import choose_threshold as choose_threshold
    from pacbayes._api import compare as compare
    from pacbayes._api import leaderboard as leaderboard
    from pacbayes._claims.batches import Accumulator as Accumulator
    from pacbayes._claims.plan import plan as plan
    from pacbayes._claims.posterior import certify_posterior as certify_posterior
    from pacbayes._claims.posterior.draws import certify_draws as certify_draws
    from pacbayes._learn.forest import certify_forest as certify_forest
    from pacbayes._learn.linear.ball import BallRegressor as BallRegressor
    from pacbayes._learn.linear.gaussian import GaussianLinearRegressor as GaussianLinearRegressor
    from pacbayes._learn.staged.classifier import CertifiedClassifier as CertifiedClassifier
    from pacbayes._learn.staged.regressor import CertifiedRegressor as CertifiedRegressor
    from pacbayes._metrics.own import Metric as Metric
    from pacbayes._monitor.monitor import Monitor as Monitor
    from pacbayes._numerics.kl import kl as kl
    from pacbayes._numerics.kl import kl_inverse_lower as kl_inverse_lower
    from pacbayes._numerics.kl import kl_inverse_upper as kl_inverse_upper
    from pacbayes._read import read as read
    from pacbayes._results import Audit as Audit
    from pacbayes._results import Certificate as Certificate
    from pacbayes._results import Leaderboard as Leaderboard
    from pacbayes._verify import Verification as Verification
    from pacbayes._verify import verify as verify

_pickles.install()

_SUBPACKAGES = ("bounds", "posteriors", "solvers", "testing")
_NAMES_BY_HOME = {
    "_api": "ChosenThreshold audit audit_scores certify choose_threshold compare leaderboard",
    "_claims.batches": "Accumulator",
    "_claims.plan": "plan",
    "_claims.posterior": "certify_posterior",
    "_claims.posterior.draws": "certify_draws",
    "_learn.forest": "certify_forest",
    "_learn.linear.ball": "BallRegressor",
    "_learn.linear.gaussian": "GaussianLinearRegressor",
    "_learn.staged.classifier": "CertifiedClassifier",
    "_learn.staged.regressor": "CertifiedRegressor",
    "_metrics.own": "Metric",
    "_monitor.monitor": "Monitor",
    "_numerics.kl": "kl kl_inverse_lower kl_inverse_upper",
    "_read": "read",
    "_results": "Audit Certificate Leaderboard",
    "_verify": "Verification verify",
}
_HOMES = {name: home for home, names in _NAMES_BY_HOME.items() for name in names.split()}

if not TYPE_CHECKING:  # Hidden from type checkers, so that they still catch a mistyped name.
    __all__ = sorted(["InputError", "__version__", *_SUBPACKAGES, *_HOMES])

    def __getattr__(name: str) -> object:
        if name in (*_SUBPACKAGES, "torch"):  # That needs an extra, so `import *` leaves it out.
            return import_module(f"pacbayes.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'pacbayes' has no attribute {name!r}")
        globals()[name] = value = getattr(import_module(f"pacbayes.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return list(__all__)
