"""Keeps docs/configuration.md true. After changing a setting, run this file with `python -m` to rewrite its tables."""

import json
import re
from pathlib import Path
from typing import Literal, get_args, get_origin

import pytest
import yaml
from pydantic import ByteSize

from softsensor.settings.base import Section
from softsensor.settings.loading import validate
from softsensor.settings.root import Settings

ROOT = Path(__file__).parents[2]
PAGE = ROOT / "docs/configuration.md"
MARK = "<!-- The tables below are written by `python -m tests.settings.test_reference`. -->\n"


def nested(annotation):
    return [annotation, *(inner for argument in get_args(annotation) for inner in nested(argument))]


def default(section, name):
    field = section.model_fields[name]
    if field.is_required():
        return "required"
    if (
        field.default_factory
        or isinstance(field.default, Section)
        or field.default in (None, "", [], {}, (), (None, None))
    ):
        return ""
    if isinstance(field.default, ByteSize):
        return f"`{field.default.human_readable(decimal=True)}`"
    value = section.model_construct(**{name: field.default}).model_dump(mode="json", include={name})[name]
    value = value[0] if isinstance(value, list) and len(value) == 1 else value
    return f"`{value if isinstance(value, str) else json.dumps(value).replace(chr(34), '')}`"


def table(section, names, title):
    rows = [f"\n### {title}\n", "| Setting | Default | Meaning |", "|---|---|---|"]
    for name in names:
        field = section.model_fields[name]
        assert field.description, f"{section.__name__}.{name} needs a description"
        choices = [
            f"`{one}`" for kind in nested(field.annotation) if get_origin(kind) is Literal for one in get_args(kind)
        ]
        listed = f" ({', '.join(choices)})" if not all(choice in field.description for choice in choices) else ""
        rows.append(f"| `{field.alias or name}` | {default(section, name)} | {field.description}{listed} |")
    return rows


def model_tables(kinds):
    """Kinds share many settings, so each setting stands once, under the kinds that take it."""
    takers = {}
    for kind in kinds:
        for name in kind.model_fields.keys() - {"kind"}:
            key = (name, kind.model_fields[name].description, default(kind, name))
            takers.setdefault(key, []).append(kind)
    rows = []
    for group in dict.fromkeys(map(tuple, takers.values())):
        shared = {key[0] for key, own in takers.items() if tuple(own) == group}
        title = ", ".join(f"`{kind.model_fields['kind'].default}`" for kind in group)
        rows.append(
            table(group[0], [name for name in group[0].model_fields if name in shared], f"`model` of kind {title}")
        )
    return [row for one in sorted(rows) for row in one]


def tables(section=Settings, path="", seen=None):
    seen = set() if seen is None else seen
    rows = table(section, section.model_fields, f"`{path[:-1]}`" if path else "The top level")
    for name, field in section.model_fields.items():
        inner = [kind for kind in nested(field.annotation) if isinstance(kind, type) and issubclass(kind, Section)]
        if len(inner) > 1:
            rows += model_tables(inner)
        elif inner and inner[0] not in seen:
            seen.add(inner[0])
            rows += tables(inner[0], f"{path}{name}.{'NAME.' * (get_origin(field.annotation) is dict)}", seen)
    return rows


def page():
    return PAGE.read_text().partition(MARK)[0] + MARK + "\n".join(tables()) + "\n"


def test_the_reference_lists_every_setting():
    assert PAGE.read_text() == page()


@pytest.mark.parametrize("path", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda path: path.name)
def test_the_docs_links_lead_somewhere_and_their_configurations_load(path):
    text = path.read_text()
    for link in re.findall(r"\]\((?!http|#)([^)#]+)", text):
        assert (path.parent / link).exists(), link
    for block in re.findall(r"```yaml\n(.*?)```", text, re.DOTALL):
        if "sensors" in (given := yaml.safe_load(block)):
            assert validate(given).sensors


if __name__ == "__main__":
    PAGE.write_text(page())
