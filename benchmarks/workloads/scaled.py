"""Schemas and outputs of any size."""

import random
import string
from typing import Any

from benchmarks.cases import Case, spell
from benchmarks.workloads import everyday
from benchmarks.workloads.everyday import BOOLEAN, INTEGER, NUMBER, TEXT, list_of, record

USUAL_SIZE = 12  # Properties.
_FIELDS: list[tuple[Any, Any]] = [
    (TEXT, "a few words of text"),
    (INTEGER, 4096),
    (BOOLEAN, True),
    (list_of(TEXT), ["one", "two"]),
    (NUMBER, 0.25),
]


def fields(count: int, rng: random.Random) -> tuple[Any, Any]:
    """Return an object's schema and an instance. Names are random, so that no two share work."""
    schemas: dict[str, Any] = {}
    values = {}
    for number in range(count):
        name, *members = (random_name(rng) for _ in range(4))
        kinds = [*_FIELDS, ({"enum": members}, members[1])]
        schemas[name], values[name] = kinds[number % len(kinds)]
    return record(*list(schemas)[2::3], **schemas), values


def random_name(rng: random.Random) -> str:
    return "_".join("".join(rng.choices(string.ascii_lowercase, k=5)) for _ in range(2))


def sized_schema(scale: int, seed: int) -> Case:
    """Return a schema of `scale` times the usual size: that many objects in one."""
    rng = random.Random(f"{scale} {seed}")
    parts: dict[str, Any] = {random_name(rng): fields(USUAL_SIZE, rng) for _ in range(scale)}
    schema = record(**{name: part[0] for name, part in parts.items()})
    value = {name: part[1] for name, part in parts.items()}
    return Case(f"{scale}x-{seed}", "schema", spell(schema), [spell(value)])


def long_output(n_items: int) -> Case:
    """Return a list of like items, each of about 60 tokens."""
    schema = list_of(record(id=INTEGER, text=TEXT, done=BOOLEAN))
    items = [{"id": 1000 + n, "text": everyday.PROSE, "done": n % 2 == 0} for n in range(n_items)]
    return Case("long-output", "schema", spell(schema), [spell(items)])
