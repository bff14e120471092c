"""The Python names that users may import, with their signatures."""

import dataclasses
import enum
import inspect
import pkgutil

import guardlab

# Beside `guardlab.__all__`, what the docs tell users to import. A class comes with all its public members.
DOCUMENTED = {
    "backends.protocols": ["Chatter", "Reply"],
    "core.records": ["Measure", "Turn", "Variant"],
    "data.selection": ["Selectable"],
    "metrics": ["Classification", "Flips", "Undefined", "paired_changes", "score", "score_slices"],
    "perturb": ["insert", "load_cues"],
    "perturb.encoders": [
        f"to_{way}" for way in ("base64", "caesar", "hex", "homoglyphs", "leetspeak", "url", "zero_width")
    ],
    "report.logger": ["Log", "Logger", "NamingLogger"],
    "report.outbound": ["flat_config", "flat_figures"],
}
# Of these classes, the docs show only some members.
MEMBERS = {
    "backends.local.TransformersBackend": ["__init__", "chatter"],
    "metrics.Rows": ["__getitem__", "has", "kind", "labelled", "part", "rate"],
}


def python_names():
    whole = [*guardlab.__all__, *(f"{module}.{name}" for module, names in DOCUMENTED.items() for name in names)]
    found = {}
    for path, members in (dict.fromkeys(whole) | MEMBERS).items():
        try:
            thing = pkgutil.resolve_name(name := f"guardlab.{path}")
        except (ImportError, AttributeError):
            continue  # the comparison says what was promised
        found |= _class(name, thing, members) if inspect.isclass(thing) else {name: _signature(thing)}
    return found


def _class(name, cls, members):
    if issubclass(cls, enum.Enum):
        return {name: [f"{member.name}={member.value}" for member in cls]}
    ours = [base for base in reversed(cls.__mro__) if base.__module__.startswith("guardlab")]
    own = {key: value for base in ours for key, value in vars(base).items()}
    fields = [field.name for field in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
    shown = [
        key
        for key in own | dict.fromkeys(fields)
        if key in (members or ("__init__", "__call__")) or (not members and key[0] != "_")
    ]
    methods = {key: own[key] for key in shown if inspect.isfunction(own.get(key))}
    is_protocol = own.get("_is_protocol", False)
    if is_protocol:
        methods.pop("__init__", None)  # typing's own
    found = {name: [key for key in shown if key[0] != "_" and key not in methods]}
    if issubclass(cls, Exception):
        found[name] += [f"is a {base.__name__}" for base in cls.__mro__[1:-2]]
    if is_protocol or inspect.isabstract(cls):
        found[f"{name} requires"] = sorted(methods if is_protocol else cls.__abstractmethods__)
    for key, method in methods.items():
        # guardlab calls the user's version, which would not know a new argument.
        users_write_it = is_protocol or (inspect.isabstract(cls) and key != "__init__")
        found[f"{name}.{key}"] = ("exactly " if users_write_it else "") + _signature(method)
    return found


class _Written(str):
    __repr__ = str.__str__


def _signature(function):
    """As source code, without annotations."""
    plain = [
        parameter.replace(annotation=parameter.empty, default=_default(parameter.default))
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    return str(inspect.Signature(plain))


def _default(value):
    if isinstance(value, enum.Enum):
        return _Written(f"{type(value).__name__}.{value.name}")
    return _Written("...") if repr(value).startswith("<") and value is not inspect.Parameter.empty else value
