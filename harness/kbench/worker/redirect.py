"""An import hook that takes the repository's modules from one side's copy, wherever they are."""

import importlib.util
import sys
from collections.abc import Sequence
from importlib.machinery import ExtensionFileLoader, ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

from kbench.installation import is_library
from kbench.model.comparison import Checkout, OwnPackage


class NotInRevision(BaseException):
    """This is no ImportError, or a package would fall back to other code and have that timed."""


class Redirect:
    """Catches installed copies and the hooks of editable installs, which `sys.path` cannot."""

    def __init__(self, checkout: Checkout) -> None:
        self._checkout = checkout

    def moved(self, path: Path) -> Path | None:
        path, root, original = path.resolve(), self._checkout.root, self._checkout.original
        if not path.is_relative_to(original) or path.is_relative_to(root) or is_library(path):
            return None
        return root / path.relative_to(original)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        others = (f for f in sys.meta_path if f is not self and hasattr(f, "find_spec"))
        spec = next(filter(None, (f.find_spec(name, path, target) for f in others)), None)
        if spec is None:
            self._refuse_unbuilt(name, sys.path if path is None else path)
            return None
        spec = self._in_copy(spec)
        package = self._checkout.packages.get(name)
        if package and not Path(spec.origin or "").is_relative_to(self._checkout.root):
            return self._own(spec, package)
        return spec

    def _in_copy(self, spec: ModuleSpec) -> ModuleSpec:
        if not spec.has_location:
            if places := spec.submodule_search_locations:  # Only a namespace package has these.
                spec.submodule_search_locations = [str(self.moved(Path(p)) or p) for p in places]
            return spec
        moved = self.moved(Path(str(spec.origin)))
        if moved is None:
            return spec
        if not moved.exists():
            message = _absent(spec.name, f"in your working tree ({spec.origin})")
            if isinstance(spec.loader, ExtensionFileLoader):
                raise NotInRevision(message)
            raise ModuleNotFoundError(message, name=spec.name)
        return importlib.util.spec_from_file_location(spec.name, moved) or spec

    def _own(self, installed: ModuleSpec, package: OwnPackage) -> ModuleSpec | None:
        name = installed.name
        if not package.copies:
            raise NotInRevision(_absent(name, f"installed ({package.installed})"))
        if len(package.copies) > 1:
            raise NotInRevision(
                f"the installed {name} may come from any of "
                f"{', '.join(map(self._checkout.name_of, package.copies))}; "
                "put the folder that holds the right one on PYTHONPATH"
            )
        [copy] = package.copies
        if copy.is_file() or (copy / "__init__.py").is_file():
            file = copy if copy.is_file() else copy / "__init__.py"
            return importlib.util.spec_from_file_location(name, file)
        # Other distributions may share a namespace package, and their parts must stay in reach.
        shared = () if installed.has_location else installed.submodule_search_locations or ()
        spec = ModuleSpec(name, None, is_package=True)
        spec.submodule_search_locations = [str(copy), *shared]
        return spec

    def _refuse_unbuilt(self, name: str, folders: Sequence[str]) -> None:
        """Raise if the module is a compiled one, which the user has and this copy lacks."""
        root, original = self._checkout.root, self._checkout.original
        twins = [(root, original)]
        if package := self._checkout.packages.get(name.partition(".")[0]):
            twins += [(copy, package.installed) for copy in package.copies]
        elsewhere = [
            str(theirs / folder.relative_to(ours))
            for folder in map(Path, folders)
            for ours, theirs in twins
            if folder.is_relative_to(ours)
        ]
        spec = PathFinder.find_spec(name.rpartition(".")[2], elsewhere)
        if spec and isinstance(spec.loader, ExtensionFileLoader):
            raise NotInRevision(_absent(name, f"at {spec.origin}"))


def _absent(name: str, where: str) -> str:
    return (
        f"{name} is {where} but not in this revision; "
        "if it is generated or compiled, make it with --build"
    )
