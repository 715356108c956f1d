"""A program that follows the manual of a release keeps working in later ones.

tests/samples/surface.json pins the names and flags that the manual shows, with their arguments, and
no others. A break needs a gain for users, and an upgrade step in the changelog. This command pins
what the manual shows now, and lists each break:

    python tests/promises/test_public_surface.py
"""

import dataclasses
import functools
import importlib
import inspect
import json
import operator
import re
from pathlib import Path

import pytest
import typer

import fsm_guide as fg
from fsm_guide.cli.app import app

ROOT = Path(__file__).parents[2]
SURFACE = ROOT / "tests" / "samples" / "surface.json"
PAGES = [ROOT / "README.md", ROOT / "cache" / "README.md", *(ROOT / "docs").glob("*.md")]
MANUAL = [  # Without what is about the insides.
    page.read_text().partition("## How it is stored")[0]
    for page in PAGES
    if page.name != "architecture.md"
]
# The other engines' modules import their engines, and so are tested in tests/engines.
MODULES = ("fsm_guide", "fsm_guide.integrations.transformers")


def is_shown(word):
    """Return whether the manual has a name or a flag in some piece of code."""
    return any(
        re.search(rf"(?<![\w-]){re.escape(word)}(?![\w-])", code) for code in code_of(*MANUAL)
    )


def is_member_shown(owner, member):
    """A member is shown as `thing.member` or `.member`, or opens a table's cell or a list of such.

    Many classes have a `text`, so that section must be about the class too.
    """
    thing = re.findall("[A-Z][a-z]*", owner)[-1].lower().rstrip("s")
    receiver = rf"(?:(?i:\w*(?:{thing}|{owner[:4]})\w*)(?:\([^()]*\)|\[\w*\])?\.)"
    if any(re.search(rf"{receiver}{member}\b", code) for code in code_of(*MANUAL)):
        return True
    parts = (part for page in MANUAL for part in re.split(r"\n(?=#+ |\| `[A-Z])", page))
    named = rf"(?:`\.|(?:\| |`, |` and |has )`){member}(?:\([^`]*\))?`"
    return any(
        re.search(rf"`{owner}\b|(?i:^#.*\b{thing})", p) and re.search(named, p) for p in parts
    )


@functools.cache
def code_of(*pages):
    return [code for page in pages for code in re.findall(r"(?s)```.*?```|`[^`]+`", page)]


def arguments_of(function):
    """Return each argument's name, its kind, and its default as text."""
    return [
        [each.name, each.kind.name, None if each.default is each.empty else repr(each.default)]
        for each in inspect.signature(function).parameters.values()
    ]


def members_of(kind):
    found = {}
    for owner in reversed(kind.__mro__):
        if owner.__module__.startswith("fsm_guide"):
            for name in vars(owner):
                member = getattr(kind, name, None)
                if name == "__init__" or not name.startswith("_"):
                    found[name] = arguments_of(member) if callable(member) else None
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    return found | {field.name: None for field in fields if not field.name.startswith("_")}


def names():
    """Return each name that the manual shows with its arguments; None if it is not called."""
    found = {}
    for module in MODULES:
        for name in filter(is_shown, importlib.import_module(module).__all__):
            value = getattr(importlib.import_module(module), name)
            if not inspect.isclass(value):
                found[f"{module}.{name}"] = arguments_of(value)
                continue
            bases = [base.__name__ for base in value.__mro__]
            bases = [base for base in bases if base in fg.__all__ or base.endswith("Error")]
            found |= {f"{module}.{name} is a {base}": None for base in bases}
            for key, each in members_of(value).items():
                is_called = key == "__init__" and any(f"{name}(" in c for c in code_of(*MANUAL))
                if is_called or is_member_shown(name, key):
                    found[f"{module}.{name}.{key}"] = each
    return found


def flags(command, line="fsm-guide"):
    """Return how each argument of each command is given, and each flag that the manual shows."""
    found = {line: None}
    for each in command.params:
        for flag in [*each.opts, *each.secondary_opts]:
            if flag.startswith("-") and not is_shown(flag):
                continue
            manner = "switch" if getattr(each, "is_flag", False) else f"values: {each.nargs}"
            found[f"{line} {flag}"] = [manner, each.multiple, each.required, repr(each.default)]
    for name, inner in getattr(command, "commands", {}).items():
        found |= flags(inner, f"{line} {name}")
    return found


def still_takes(old, new):
    """Return whether every call that fitted the `old` arguments means the same with the `new`."""
    if old is None or new is None:
        return old is new
    by_position = [each for each in old if each[1].startswith("POSITIONAL")]
    added = [each for each in new if each not in old]
    return (
        new[: len(by_position)] == by_position
        and all(each in new for each in old)
        and all(default is not None or kind.startswith("VAR") for _, kind, default in added)
    )


def surface():
    return {"names": names(), "flags": flags(typer.main.get_command(app))}


def breaks(pinned, now):
    """Return what was pinned, and is now gone, changed or missing from the manual."""
    fits = {"names": still_takes, "flags": operator.eq}
    return [
        name
        for part, entries in pinned.items()
        for name, old in entries.items()
        if name not in now[part] or not fits[part](old, now[part][name])
    ]


def test_what_the_manual_shows_is_pinned_and_takes_its_arguments():
    pytest.importorskip("transformers")
    pinned, now = json.loads(SURFACE.read_text()), surface()
    assert breaks(pinned, now) == []
    assert [name for part in now for name in now[part] if name not in pinned[part]] == []


def test_only_what_the_manual_shows_counts():
    assert is_member_shown("Guide", "advance") and is_member_shown("Index", "n_states")
    assert not is_member_shown("Vocabulary", "packed") and not is_member_shown("Grammar", "text")
    assert is_shown("--check") and not is_shown("--chec")


@pytest.mark.parametrize(
    ("changed", "fits"),
    [
        (lambda a, b=1, c=2, *, d=3: None, True),
        (lambda a, b=2: None, False),
        (lambda b, a=1: None, False),
        (lambda a, *, b=1: None, False),
        (lambda a, b=1, *, c: None, False),
    ],
)
def test_a_break_would_be_noticed(changed, fits):
    assert still_takes(arguments_of(lambda a, b=1: None), arguments_of(changed)) is fits


if __name__ == "__main__":
    parts = surface()
    print(*breaks(json.loads(SURFACE.read_text()), parts), sep="\n")
    blocks = [
        f'"{part}": {{\n'
        + ",\n".join(f" {json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
        for part, entries in parts.items()
    ]
    SURFACE.write_text("{" + "\n},\n".join(blocks) + "\n}}\n")
