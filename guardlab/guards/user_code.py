"""Importing the module that holds a user's function."""

import importlib
import importlib.util
import site
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import ClassVar

from guardlab.core.digests import digest, file_digest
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


class _FromSource(SourceFileLoader):
    """Reads no .pyc, which would outlive an edit of the same size within the same second."""

    def get_code(self, fullname: str) -> CodeType:
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)


class UserCode:
    """One guard's import. The next guard in this process imports afresh, and so loads today's code and data."""

    _active: ClassVar["UserCode | None"] = None

    def __init__(self, where: str) -> None:
        file = Path(where).expanduser().resolve() if where.endswith(".py") else None
        if file and not file.is_file():
            raise InputError(f"guard.fn: there is no file {file}. {FN_FORMS}")
        wanted = [file.parent, Path.cwd()] if file else [Path.cwd()]
        self._folders = [folder for folder in map(str, wanted) if folder not in self._path()]
        self._names: set[str] = set()
        self._parked: dict[str, ModuleType] = {}
        importlib.invalidate_caches()
        with self.in_use():
            self.module = self._run(file) if file else importlib.import_module(where)
        self.file: str | None = getattr(self.module, "__file__", None)
        files = {
            name: getattr(sys.modules.get(name), "__file__", None) for name in (*self._names, self.module.__name__)
        }
        # Of the user's files that this import ran. It can show a change, never that there was none.
        self.digest = digest({name: file_digest(Path(it)) for name, it in files.items() if it and Path(it).is_file()})

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Takes over from the last guard's modules, which may have the same names and other code."""
        if (last := UserCode._active) is not self:
            if last:
                last._parked = {name: sys.modules.pop(name) for name in last._names if name in sys.modules}
            sys.path[:] = [*self._folders, *self._path()]
            sys.modules.update(self._parked)
            UserCode._active = self
        path = list(sys.path)
        sys.meta_path.insert(0, self)
        try:
            yield
        finally:
            sys.meta_path.remove(self)
            self._folders += [folder for folder in sys.path if folder not in path and is_own(folder)]

    @classmethod
    def _path(cls) -> list[str]:
        """The search path without the active guard's folders."""
        return [folder for folder in sys.path if not cls._active or folder not in cls._active._folders]

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        """Finds a module as Python would, and remembers it if it is the user's own."""
        specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if not isinstance(finder, UserCode))
        spec = next(filter(None, specs), None)
        if spec and spec.origin and type(spec.loader) is SourceFileLoader and is_own(spec.origin):
            spec.loader = _FromSource(name, spec.origin)
            self._names.add(name)
        elif spec and spec.origin is None and any(map(is_own, spec.submodule_search_locations or ())):
            self._names.add(name)  # a folder without __init__.py
        return spec

    def _run(self, file: Path) -> ModuleType:
        name = f"_guard_fn_{file.stem.replace('.', '_')}"  # so that a file called json.py replaces nothing
        loader = _FromSource(name, str(file))
        spec = ModuleSpec(name, loader, origin=str(file))
        spec.has_location = True
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        self._names.add(name)
        loader.exec_module(module)
        return module
