"""The OpenAPI document as one page, with no scripts."""

import json
from collections.abc import Iterable
from html import escape
from typing import Any

Schema = dict[str, Any]

STYLE = """
:root { color-scheme: light dark }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
h3, td:first-child { font-family: ui-monospace, monospace }
h3 { margin: 2rem 0 0 }
table { border-collapse: collapse; width: 100%; table-layout: fixed }
th, td { text-align: left; vertical-align: top; padding: .3rem .8rem .3rem 0; border-bottom: 1px solid #8884 }
td { overflow-wrap: anywhere }
th:last-child { width: 42% }
"""


def reference_page(document: Schema) -> str:
    title = escape(f"{document['info']['title']} {document['info']['version']}")
    routes = [_route(method, path, route) for path, item in document["paths"].items() for method, route in item.items()]
    records = [_record(name, schema) for name, schema in sorted(document["components"]["schemas"].items())]
    return (
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title>'
        f'<meta name="viewport" content="width=device-width"><style>{STYLE}</style><h1>{title}</h1>'
        "<p>Send <code>Authorization: Bearer TOKEN</code>. "
        'For tools, this page is <a href="openapi.json">openapi.json</a>.</p>'
        f"<h2>Routes</h2>{''.join(routes)}<h2>Records</h2>{''.join(records)}</html>"
    )


def _route(method: str, path: str, route: Schema) -> str:
    rows = [
        _row(f"{item['name']} ({item['in']})", item["schema"] | item, item.get("required", False))
        for item in route.get("parameters", [])
    ]
    bodies = {"body": route.get("requestBody", {})} | {f"reply {code}": r for code, r in route["responses"].items()}
    rows += [
        _row(name, content["schema"], name == "body")
        for name, body in bodies.items()
        for content in body.get("content", {}).values()
    ]
    return f"<h3>{method.upper()} {escape(path)}</h3><p>{escape(route['description'])}</p>{_table(rows)}"


def _record(name: str, schema: Schema) -> str:
    required = schema.get("required", [])
    rows = [_row(key, field, key in required) for key, field in schema.get("properties", {}).items()]
    about = schema.get("description", "" if rows else "Any JSON value.")
    return f'<h3 id="{escape(name)}">{escape(name)}</h3><p>{escape(about)}</p>{_table(rows)}'


def _table(rows: Iterable[str]) -> str:
    body = "".join(rows)
    return body and f"<table><tr><th>Name<th>Type<th>Meaning{body}</table>"


def _row(name: str, schema: Schema, required: bool) -> str:
    note = "Required." if required else ""
    if isinstance(default := schema.get("default"), bool | int | float | str) and default != "":
        note = f"Default: {json.dumps(default)}."
    return f"<tr><td>{escape(name)}<td>{_type(schema)}<td>{escape(schema.get('description', ''))} {escape(note)}"


def _type(schema: Schema) -> str:
    if "$ref" in schema:
        name = escape(schema["$ref"].rpartition("/")[2])
        return f'<a href="#{name}">{name}</a>'
    if "anyOf" in schema:
        return " or ".join(map(_type, schema["anyOf"]))
    if "enum" in schema or "const" in schema:
        return escape(" or ".join(map(json.dumps, schema.get("enum") or [schema["const"]])))
    if "items" in schema:
        return f"list of {_type(schema['items'])}"
    if "additionalProperties" in schema:
        return f"{_type(schema['additionalProperties'])} by name"
    return escape(schema.get("type", "any"))
