"""Loading the pickles of earlier releases, which name each class by a module that may be gone.

An import hook stands in for such a module, and finds the class by its name in the package where it
lives today. So a class that only moves needs no entry here, and one that is renamed needs one line.
An attribute that was added needs none either, if the class holds its default.
"""

import pkgutil
import sys
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

# The packages that are gone, with those to search for their classes.
_GONE = {
    "_certificates": ("_results",),
    "_estimators": ("_learn",),
    "_jobs": (),
    "_diagnostics": (),
    "_statistics": (),
    "_workflows": (),
    "_losses": ("_metrics",),
    "_posteriors": ("posteriors",),
}
# The same for single modules of packages that remain. The module itself may remain too.
_MOVED: dict[str, tuple[str, ...]] = dict.fromkeys(
    (f"torch._{name}" for name in ("certified", "draws", "layout", "network", "running", "tasks")),
    ("torch",),
)
_MOVED |= {"_claims.accumulator": (), "_claims.monitor": ()}
_RENAMED = {
    "_estimators.forest.predictors.CertifiedAverage": "CertifiedForest",
    "_estimators.forest.predictors.CertifiedVote": "CertifiedForest",
    "_estimators.forest_predictors.CertifiedAverage": "CertifiedForest",
    "_estimators.forest_predictors.CertifiedVote": "CertifiedForest",
    "_estimators.frames._as_polars": "as_polars",
    "_estimators.tabular.frames._as_polars": "as_polars",
    "_losses.Loss": "Metric",
    "torch._certified._Saved": "Saved",
    "torch._layout.Layout": "Flattening",
    "torch._tasks.Classification": "Classes",
    "torch._tasks.Regression": "Values",
}
# Classes whose attributes have other names today.
_ATTRIBUTES = {
    "torch._certified._Saved": {"task": "readout"},
    "torch._draws.Gaussian": {"layout": "flattening"},
    "torch._network.GaussianNetwork": {"_layout": "_flattening"},
}
# Classes that have changed more, each with the stand-in in this package that migrates it.
_STAND_INS = {"_estimators.table.Encoding": "estimators.PickledEncoding"}
# The same by name alone. Any other class of a package that has no successor is only read.
_STATES = dict.fromkeys(("Certificate", "Audit", "Leaderboard"), "Result")
_STATES |= {"Accumulator": "Accumulator", "Monitor": "Monitor", "Recipe": "Attributes"}


def install() -> None:
    """Let this process load old pickles. Unpickling imports `pacbayes` first, which calls this."""
    sys.meta_path.insert(0, _Finder())


def _packages_for(module: str) -> Sequence[str] | None:
    package, _, inner = module.partition(".")
    found = _MOVED.get(".".join(inner.split(".")[:2]), _GONE.get(inner.partition(".")[0]))
    return found if package == "pacbayes" else None


def _find(old_module: str, name: str) -> object:
    old = f"{old_module.removeprefix('pacbayes.')}.{name}"
    if old in _STAND_INS:
        module, name = _STAND_INS[old].split(".")
        return getattr(import_module(f"pacbayes._legacy.{module}"), name)
    name, packages = _RENAMED.get(old, name), _packages_for(old_module)
    public = name in sys.modules["pacbayes"].__all__ and name[0] != "_"
    if public and name not in (*_STATES, "Metric"):
        return getattr(sys.modules["pacbayes"], name)
    if name in _STATES or (not packages and name[0].isupper()):
        return getattr(import_module("pacbayes._legacy.states"), _STATES.get(name, "Attributes"))
    for package in () if name.startswith("__") else packages or ():
        root = import_module(f"pacbayes.{package}")
        for entry in pkgutil.walk_packages(root.__path__, f"{root.__name__}."):
            if name in (members := vars(import_module(entry.name))):
                today = members[name]
                return _renaming(today, _ATTRIBUTES[old]) if old in _ATTRIBUTES else today
    raise AttributeError(f"module {old_module!r} has no attribute {name!r}")


def _renaming(today: type, names: dict[str, str]) -> type:
    """A stand-in that turns into today's class as it is unpickled, and renames its attributes."""

    def restore(self: Any, state: dict[str, Any]) -> None:
        object.__setattr__(self, "__class__", today)
        state = {names.get(name, name): value for name, value in state.items()}
        getattr(self, "__setstate__", vars(self).update)(state)

    return type(today.__name__, (today,), {"__setstate__": restore})


class _Loader:
    """Makes a module that finds its old names. If it still has a file, its own loader runs that."""

    def __init__(self, own: Any = None) -> None:
        self.own = own

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        spec.loader = self.own or spec.loader
        module = ModuleType(spec.name)
        vars(module)["__getattr__"] = partial(_find, spec.name)
        return module

    def exec_module(self, module: ModuleType) -> None:
        pass


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if _packages_for(name) is None:
            return None
        spec: Any = PathFinder.find_spec(name, path) or ModuleSpec(name, None, is_package=True)
        spec.loader = _Loader(spec.loader)
        return spec  # type: ignore[no-any-return]
