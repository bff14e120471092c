"""Importing the module that holds a user's function."""

import importlib
import importlib.util
import site
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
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


def _is_own_source(module: object) -> bool:
    """Whether it is a Python file of the user's, or a folder of theirs without __init__.py."""
    if not isinstance(spec := getattr(module, "__spec__", None), ModuleSpec):
        return False
    if spec.origin is None:
        return any(map(is_own, spec.submodule_search_locations or ()))
    return spec.origin.endswith(".py") and is_own(spec.origin)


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
            self.module = _import_file(file) if file else importlib.import_module(where)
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
        path, loaded, dont_write = list(sys.path), set(sys.modules), sys.dont_write_bytecode
        sys.dont_write_bytecode = True  # a .pyc would outlive an edit of the same size within the same second
        try:
            yield
        finally:
            sys.dont_write_bytecode = dont_write
            self._names |= {name for name in set(sys.modules) - loaded if _is_own_source(sys.modules.get(name))}
            self._folders += [folder for folder in sys.path if folder not in path and is_own(folder)]

    @classmethod
    def _path(cls) -> list[str]:
        """The search path without the active guard's folders."""
        return [folder for folder in sys.path if not cls._active or folder not in cls._active._folders]


def _import_file(file: Path) -> ModuleType:
    name = f"_guard_fn_{file.stem.replace('.', '_')}"  # so that a file called json.py replaces nothing
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec and spec.loader  # it ends in .py
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
