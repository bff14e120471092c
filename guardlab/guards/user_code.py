"""Importing the module that holds a user's function."""

import importlib
import importlib.util
import site
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

from guardlab.core.digests import file_digest
from guardlab.core.errors import InputError

FN_FORMS = "Give guard.fn=module:function or guard.fn=path/to/file.py:function."
_NOT_OWN = tuple(
    Path(folder).resolve()
    for folder in (
        *(sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")),
        *site.getsitepackages(),
        site.getusersitepackages(),
        str(Path(__file__).parents[1]),
    )
)


def is_own(location: str) -> bool:
    path = Path(location)
    if "site-packages" in path.parts or not path.exists():
        return False
    return not any(map(path.resolve().is_relative_to, _NOT_OWN))


class UserCode:
    """One guard's import. The next guard in this process imports afresh, and so loads today's code and data."""

    def __init__(self, where: str) -> None:
        file = Path(where).expanduser().resolve() if where.endswith(".py") else None
        if file and not file.is_file():
            raise InputError(f"guard.fn: there is no file {file}. {FN_FORMS}")
        self._folders = [*([str(file.parent)] if file else []), str(Path.cwd())]
        self._modules: dict[str, ModuleType] = {}
        importlib.invalidate_caches()
        with self.in_use():
            self.module = _run(file) if file else importlib.import_module(where)
        self.file: str | None = getattr(self.module, "__file__", None)
        self.digest = file_digest(Path(self.file)) if self.file and Path(self.file).is_file() else None

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """The user's modules are importable only in here, as another guard's may have the same names."""
        modules, path, finder = set(sys.modules), list(sys.path), _OwnSources()
        sys.modules.update(self._modules)
        sys.path[:0] = [folder for folder in self._folders if folder not in path]
        sys.meta_path.insert(sys.meta_path.index(PathFinder), finder)
        try:
            yield
        finally:
            sys.meta_path.remove(finder)
            own = [name for name in set(sys.modules) - modules if _is_own_source(sys.modules[name])]
            self._modules = {name: sys.modules.pop(name) for name in own}
            added = [folder for folder in sys.path if folder not in path and is_own(folder)]
            self._folders = list(dict.fromkeys([*added, *self._folders]))
            sys.path[:] = [folder for folder in sys.path if folder not in added]


class _FromSource(SourceFileLoader):
    """Reads no .pyc, which would outlive an edit of the same size within the same second."""

    def get_code(self, fullname: str) -> CodeType:
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)


class _OwnSources:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path)
        if spec and spec.origin and type(spec.loader) is SourceFileLoader and is_own(spec.origin):
            spec.loader = _FromSource(name, spec.origin)
        return spec


def _run(file: Path) -> ModuleType:
    name = f"_guard_fn_{file.stem.replace('.', '_')}"  # so that a file called json.py replaces nothing
    spec = importlib.util.spec_from_file_location(name, file, loader=_FromSource(name, str(file)))
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _is_own_source(module: object) -> bool:
    """Compiled modules stay, as they cannot be loaded twice."""
    spec = getattr(module, "__dict__", {}).get("__spec__")
    if spec is None:
        return False
    if spec.origin:
        return spec.origin.endswith(".py") and is_own(spec.origin)
    return any(map(is_own, spec.submodule_search_locations or ()))  # a folder without __init__.py
