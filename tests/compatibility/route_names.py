"""The REST API's routes with their parameters, fields and statuses, from its own OpenAPI schema."""

from guardlab.server.api import make_app
from guardlab.server.review.routes import add_review


def route_names():
    app = make_app(jobs=None, store=None, menu=None, share_text=False, needs_token=False)
    add_review(app, desk=None, needs_token=False)
    schema = app.openapi()
    found = {}
    for path, methods in schema["paths"].items():
        for method, operation in methods.items():
            parameters = operation.get("parameters", [])
            offered = [f"{it['in']} {it['name']}" for it in parameters]
            for it in parameters:
                offered += _fields(it["schema"], f"{it['in']} {it['name']}")
            offered += _fields(_json(operation.get("requestBody", {})), "body")
            for status, response in operation["responses"].items():
                offered += [f"status {status}", *_fields(_json(response), "reply")]
            found[f"{method.upper()} {path}"] = list(dict.fromkeys(offered))
            found[f"{method.upper()} {path} requires"] = [it["name"] for it in parameters if it["required"]]
    for name, model in schema["components"]["schemas"].items():
        fields = model.get("properties", {})
        found[name] = [it for key, field in fields.items() for it in _fields(field, key)]
        if model.get("additionalProperties") is False:  # a request
            found[f"{name} requires"] = model.get("required", [])
    return found


def _json(message):
    return message.get("content", {}).get("application/json", {}).get("schema", {})


def _fields(schema, name):
    """One entry for each type or value that the field can have."""
    if "$ref" in schema:
        return [f"{name}={schema['$ref'].rpartition('/')[2]}"]
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return [it for choice in choices for it in _fields(choice, name)]
    if values := schema.get("enum") or ([schema["const"]] if "const" in schema else []):
        return [f"{name}='{value}'" for value in values]
    if schema.get("items"):
        return _fields(schema["items"], f"{name}.*")
    if isinstance(schema.get("additionalProperties"), dict):
        return _fields(schema["additionalProperties"], f"{name}.*")
    return [f"{name}={schema['type']}"] if "type" in schema else []
