"""The pages' templates, which escape whatever is put into them."""

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from guardlab.report.figures import Figure, as_text
from guardlab.report.highlight import highlight


def template(name: str) -> Template:
    environment = Environment(
        loader=PackageLoader("guardlab.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"text": as_text, "lines": lambda text: highlight(text, ())}
    environment.tests["figure"] = lambda cell: isinstance(cell, Figure)
    return environment.get_template(name)
