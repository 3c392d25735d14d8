"""Rewrite the list of stored names in data_specs/model-format.md: `python -m tests.store.stored_names`.

A change to that list changes the file format. Once the format is released, it needs a new number and a migration.
"""

from pathlib import Path

import numpy as np

from fastseg.methods import METHODS
from fastseg.store import Provenance
from fastseg.store.schema import SCALARS, stored_fields

PAGE = Path(__file__).parents[2] / "data_specs" / "model-format.md"
MARK = "<!-- The rest of this page is written by `python -m tests.store.stored_names`. -->\n"


def type_name(stored):
    if stored.item:
        name = f"list of {stored.length} " if stored.length else "list of "
        name += type_name(stored.item)
    elif stored.kind is np.ndarray:
        name = "float16 array" if stored.half else "array"
    else:
        name = stored.kind.__name__ if stored.kind in SCALARS else "group"
    return f"optional {name}" if stored.optional else name


def rows(kind, path, seen):
    """A row of the table for a dataclass, and for each one below it."""
    if kind in seen:
        yield f"| `{path}` | As `{seen[kind]}` |"
        return
    seen[kind] = path
    fields = sorted(stored_fields(kind).items())
    yield f"| `{path}` | {', '.join(f'`{name}` {type_name(field)}' for name, field in fields)} |"
    for name, field in fields:
        while field.item:
            name, field = f"{name}/N", field.item
        if field.kind not in (*SCALARS, np.ndarray):
            yield from rows(field.kind, f"{path}/{name}", seen)


def listing():
    """The part of the page that follows `MARK`."""
    tables = [("Every model", Provenance, "/provenance")]
    tables += [(f"Method `{name}`", entry.load().SCHEMA, "/model") for name, entry in METHODS.items()]
    return "".join(
        "\n".join(["", f"### {title}", "", "| Group | Items |", "|---|---|", *rows(kind, path, {}), ""])
        for title, kind, path in tables
    )


if __name__ == "__main__":
    PAGE.write_text(PAGE.read_text("utf-8").partition(MARK)[0] + MARK + listing(), "utf-8")
