"""Check a config against the constructors that it names, and turn it into factories. The signature is the schema."""

import importlib
import inspect
import sys
import typing
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from types import ModuleType, SimpleNamespace
from typing import Any, Literal

from pydantic import ConfigDict, PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import SchemaError

from guardlab.core.errors import InputError, suggest

_MISSING = "???"
_HYDRA_KEYS = ("_target_", "_partial_", "_convert_", "_recursive_")
# The command line reads `guard.column=2024` as a number.
_LENIENCE = ConfigDict(arbitrary_types_allowed=True, coerce_numbers_to_str=True)


class ConfigFaults(InputError):
    """Everything that is wrong with a config, in one message."""

    def __init__(self, faults: Sequence[str]) -> None:
        heading = [f"The configuration has {len(faults)} faults:"] if len(faults) > 1 else []
        super().__init__("\n  - ".join([*heading, *faults]))
        self.faults = list(faults)


@dataclass(frozen=True)
class Component:
    """A checked call that has not been made yet."""

    target: Callable[..., Any]
    arguments: dict[str, Any]
    deferred: bool = False  # `_partial_: true`


def build(checked: Any) -> Any:
    """The objects that checked calls make. Unlike Hydra's instantiate, this never interpolates a value again."""
    if isinstance(checked, Component):
        call = partial(checked.target, **build(checked.arguments))
        return call if checked.deferred else call()
    if isinstance(checked, dict):
        return {key: build(value) for key, value in checked.items()}
    if isinstance(checked, list):
        return [build(value) for value in checked]
    return checked


def check_and_build(key: str, value: Any) -> Any:
    """The component that one node of a resolved config describes."""
    checker = Checker()
    checked = checker.node(key, value)
    if checker.faults:
        raise ConfigFaults(checker.faults)
    return build(checked)


class Checker:
    """Checks the nodes of a resolved config and gathers their faults, so that one run reports them all."""

    def __init__(self) -> None:
        self._faults: dict[tuple[str, str], str] = {}

    @property
    def faults(self) -> list[str]:
        return list(self._faults.values())

    def fault(self, key: str, complaint: str) -> None:
        # A wrong `seed` also turns up as `dataset.seed`, through ${seed}: say it once.
        self._faults.setdefault((key.rpartition(".")[2], complaint), f"{key} {complaint}")

    def node(self, key: str, value: Any) -> Any:
        """`value` with a Component in the place of each mapping that has a `_target_`."""
        if isinstance(value, list):
            return [self.node(f"{key}.{index}", item) for index, item in enumerate(value)]
        if not isinstance(value, dict):
            return value
        if "_target_" not in value:
            return {name: self.node(f"{key}.{name}", item) for name, item in value.items()}
        try:
            target = locate(str(value["_target_"]))
        except Exception as error:  # a plugin's module may raise anything
            self.fault(key, f"names {value['_target_']}, which cannot be imported: {error}.")
            return None
        if not callable(target):
            self.fault(key, f"names {value['_target_']}, which is neither a class nor a function.")
            return None
        given = {name: item for name, item in value.items() if name not in _HYDRA_KEYS}
        return self.call(f"{key}.", target, given, deferred=bool(value.get("_partial_")))

    def call(self, prefix: str, target: Callable[..., Any], given: dict[str, Any], deferred: bool = False) -> Component:
        """A call of `target`, with the given values converted to its parameters' types. `prefix` starts each key."""
        declared = inspect.signature(target).parameters.values()
        named = {p.name: p for p in declared if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
        takes_any = any(p.kind is p.VAR_KEYWORD for p in declared)
        required = [name for name, p in named.items() if p.default is p.empty and not deferred]
        arguments = {}
        for name, value in (dict.fromkeys(required, _MISSING) | given).items():
            key = f"{prefix}{name}"
            if name not in named and not takes_any:
                self.fault(key, f"is not a key. {suggest(str(name), named) if named else 'This choice has none.'}")
            elif value == _MISSING:
                self.fault(key, f"is required. Add {key}=VALUE.")
            elif name not in named or _has_component(value):
                arguments[name] = self.node(key, value)
            else:
                arguments[name] = self._typed(key, value, _annotation(target, named[name]))
        return Component(target, arguments, deferred)

    def _typed(self, key: str, value: Any, annotation: Any) -> Any:
        try:
            adapter = TypeAdapter(annotation, config=_LENIENCE)
        except (SchemaError, PydanticUserError):  # a protocol or a record: only a component can fill it
            if isinstance(value, str | int | float) and not isinstance(value, _classes(annotation)):
                self.fault(key, f"cannot be {value!r}. It takes a component: choose one with GROUP@{key}=NAME.")
            return value
        try:
            typed = adapter.validate_python(value)
        except ValidationError as error:
            self.fault(key, f"cannot be {_shown(value)}. {_cure(value, annotation, error)}")
            return value
        if isinstance(value, bool) and not isinstance(typed, bool):
            self.fault(key, f"cannot be {_shown(value)}. Give a number.")
        return typed


def locate(path: str) -> Any:
    """The object at a dotted path. Unlike `pkgutil.resolve_name`, this does not hide why a module fails to import."""
    name, *attributes = path.split(".")
    found: Any = importlib.import_module(name)
    for attribute in attributes:
        name = f"{name}.{attribute}"
        is_submodule = isinstance(found, ModuleType) and not hasattr(found, attribute)
        found = importlib.import_module(name) if is_submodule else getattr(found, attribute)
    return found


def _has_component(value: Any) -> bool:
    if isinstance(value, dict):
        return "_target_" in value or any(map(_has_component, value.values()))
    return isinstance(value, list) and any(map(_has_component, value))


def _annotation(target: Callable[..., Any], parameter: inspect.Parameter) -> Any:
    if parameter.annotation is parameter.empty:
        return Any
    holder = SimpleNamespace(__annotations__={"value": parameter.annotation})
    try:
        return typing.get_type_hints(holder, vars(sys.modules[target.__module__]), include_extras=True)["value"]
    except NameError:  # imported only for type checkers, as torch's types are
        return Any


def _classes(annotation: Any) -> tuple[type, ...]:
    return tuple(option for option in typing.get_args(annotation) if option in (str, int, float, bool))


def _literals(annotation: Any) -> list[str]:
    if typing.get_origin(annotation) is Literal:
        return [str(choice) for choice in typing.get_args(annotation)]
    return list(dict.fromkeys(choice for inner in typing.get_args(annotation) for choice in _literals(inner)))


def _cure(value: Any, annotation: Any, error: ValidationError) -> str:
    details = error.errors()
    if misspelt := [detail["input"] for detail in details if detail["type"] == "literal_error"]:
        return suggest(str(next((item for item in misspelt if isinstance(item, str)), value)), _literals(annotation))
    if any(detail["type"] in ("sequence_str", "list_type", "tuple_type") for detail in details) and len(details) == 1:
        return "Give a list, in square brackets."
    wanted = dict.fromkeys(detail["msg"].removeprefix("Input should be ").partition(",")[0] for detail in details)
    return f"It should be {' or '.join(wanted)}."


def _shown(value: Any) -> str:
    """The value as it is typed on the command line."""
    return "null" if value is None else str(value).lower() if isinstance(value, bool) else repr(value)
