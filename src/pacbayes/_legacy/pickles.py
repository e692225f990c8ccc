"""Loading the pickles of earlier releases, which name each class by a module that may be gone.

An import hook stands in for such a module, and finds the class by its name in the package where it
lives today. So a class that only moves needs no entry here, and one that is renamed needs one line.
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
    "_jobs": ("_claims", "_statistics", "_diagnostics"),
    "_losses": ("_metrics",),
    "_posteriors": ("posteriors",),
}
# The same for single modules of packages that remain. The module itself may remain too.
_MOVED = dict.fromkeys(
    ("torch._certified", "torch._draws", "torch._layout", "torch._tasks"), ("torch",)
)
_RENAMED = {
    "_jobs.groups.GroupSums": "Pickled",
    "_jobs.tally.Tally": "Pickled",
    "_losses.Loss": "Metric",
    "torch._certified._Saved": "Saved",
    "torch._layout.Layout": "Flattening",
    "torch._tasks.Classification": "Classes",
    "torch._tasks.Regression": "Values",
}


def install() -> None:
    """Let this process load old pickles. Unpickling imports `pacbayes` first, which calls this."""
    sys.meta_path.insert(0, _Finder())


def renamed(state: dict[str, Any], **names: str) -> dict[str, Any]:
    """A pickled object's attributes, with today's name for each old one."""
    return {names.get(name, name): value for name, value in state.items()}


def _packages_for(module: str) -> Sequence[str]:
    package, _, inner = module.partition(".")
    found = _MOVED.get(inner) or _GONE.get(inner.partition(".")[0], ())
    return found if package == "pacbayes" else ()


def _find(old_module: str, name: str) -> object:
    name = _RENAMED.get(f"{old_module.removeprefix('pacbayes.')}.{name}", name)
    for package in () if name.startswith("__") else _packages_for(old_module):
        root = import_module(f"pacbayes.{package}")
        for entry in pkgutil.walk_packages(root.__path__, f"{root.__name__}."):
            if name in (members := vars(import_module(entry.name))):
                return members[name]
    raise AttributeError(f"module {old_module!r} has no attribute {name!r}")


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
        if not _packages_for(name):
            return None
        spec: Any = PathFinder.find_spec(name, path) or ModuleSpec(name, None, is_package=True)
        spec.loader = _Loader(spec.loader)
        return spec  # type: ignore[no-any-return]
