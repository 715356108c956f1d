"""What a schema suggests trying: its names, its constants and the neighbours of its numbers."""

import copy
import math
import random
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

_PROSE = {"description", "title", "$comment", "$schema", "$id", "$ref", "type", "format"}
_ANY_VALUES = [None, True, False, 0, 1, -1, 1.0, 0.5, 1e21, "", "a", "é\n", [], [1], {}, {"a": 1}]


@dataclass
class Hints:
    names: list[str] = field(default_factory=lambda: ["a"])
    required: list[str] = field(default_factory=lambda: ["a"])
    words: list[str] = field(default_factory=lambda: ["a"])
    numbers: list[float] = field(default_factory=lambda: [0])

    @classmethod
    def of(cls, schema: Any) -> "Hints":
        hints = cls()
        for parent, key in places([schema]):
            value = parent[key]
            if key == "properties" and isinstance(value, dict):
                hints.names += value
            elif key == "required" and isinstance(value, list):
                hints.required += [name for name in value if isinstance(name, str)]
            elif key == "pattern" and isinstance(value, str):
                hints.words += re.findall(r"[\w@/:-]+|\.", value)
            elif key == "patternProperties" and isinstance(value, dict):
                hints.names += re.findall(r"[\w@/:-]+", " ".join(value))
            elif isinstance(value, str) and key not in _PROSE:
                hints.words.append(value)
            elif type(value) in (int, float) and abs(value) < 1e300:
                near = [math.nextafter(value, side) for side in (-math.inf, math.inf)]
                hints.numbers += [value, float(value), value - 1, value + 1, value * 3, *near]
        hints.names += hints.required
        return hints


def places(root: list[Any]) -> Iterator[tuple[Any, Any]]:
    """Yield `(container, key)` for every value below `root`."""
    pending: list[Any] = [root]
    while pending:
        parent = pending.pop()
        for key in parent if isinstance(parent, dict) else range(len(parent)):
            yield parent, key
            if isinstance(parent[key], dict | list):
                pending.append(parent[key])


def mutant(value: Any, hints: Hints, rng: random.Random) -> Any:
    """Return a copy of `value` with one change, of a sort that a keyword might forbid."""
    root = [copy.deepcopy(value)]
    every = list(places(root))
    parent, key = rng.choice(every)
    old, (other, other_key) = parent[key], rng.choice(every)
    spare = copy.deepcopy(rng.choice([other[other_key], rng.choice(_ANY_VALUES)]))
    at = rng.randrange(len(old) + 1) if isinstance(old, str | list | dict) else 0
    choices = [spare]
    if isinstance(old, dict):
        items = list(old.items())
        choices.append(dict([*items[:at], (rng.choice(hints.names), spare), *items[at:]]))
        choices.append(old | {rng.choice(hints.names): spare})
    elif isinstance(old, list):
        choices += [old + old[:1], old * 4, [*old[:at], spare, *old[at:]]]
    elif isinstance(old, str):
        inserted = old[:at] + rng.choice(" \n.-_/:@%A0é😀") + old[at:]
        choices += [rng.choice(hints.words), inserted, old[:at], old * rng.choice([2, 9])]
    elif type(old) in (int, float):
        choices += [*rng.choices(hints.numbers, k=3), -old, old * 10]
    if parent is not root and rng.random() < 0.25:
        del parent[key]
    else:
        parent[key] = rng.choice(choices)
    return root[0]
