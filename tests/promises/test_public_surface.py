"""A program that was written against a release keeps working in every later one.

tests/samples/surface.json lists the released names, their arguments and the command line's flags.
Each must still be there. At a release, add the new ones with

    python tests/promises/test_public_surface.py
"""

import dataclasses
import importlib
import inspect
import json
from pathlib import Path

import pytest
import typer

import fsm_guide as fg
from fsm_guide.cli.app import app

SURFACE = Path(__file__).parent.parent / "samples" / "surface.json"
# The other engines' modules import their engines, and so are tested in tests/engines.
MODULES = {
    "fsm_guide": fg.__all__,
    "fsm_guide.errors": [name for name in fg.__all__ if name.endswith(("Error", "Warning"))],
    "fsm_guide.cli.app": ["main"],
    "fsm_guide.integrations.transformers": ["LogitsProcessor", "generate", "stream"],
}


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
    """Return each public name with its arguments; None for what is not called."""
    found = {}
    for module, exported in MODULES.items():
        for name in exported:
            value = getattr(importlib.import_module(module), name)
            if not inspect.isclass(value):
                found[f"{module}.{name}"] = arguments_of(value)
                continue
            bases = [base.__name__ for base in value.__mro__]
            bases = [base for base in bases if base in fg.__all__ or base.endswith("Error")]
            found |= {f"{module}.{name} is a {base}": None for base in bases}
            found |= {f"{module}.{name}.{key}": each for key, each in members_of(value).items()}
    return found


def flags(command, line="fsm-guide"):
    """Return, for each flag and argument of each command, how it is given."""
    found = {line: None}
    for each in command.params:
        for flag in [*each.opts, *each.secondary_opts]:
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


def test_every_released_name_takes_its_released_arguments():
    pytest.importorskip("transformers")
    released, now = json.loads(SURFACE.read_text())["names"], names()
    assert [name for name in released if name not in now] == []
    assert [name for name in released if not still_takes(released[name], now[name])] == []


def test_every_released_flag_is_given_as_before():
    released, now = json.loads(SURFACE.read_text())["flags"], flags(typer.main.get_command(app))
    assert {flag: now.get(flag, "gone") for flag in released} == released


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
    parts = {"names": names(), "flags": flags(typer.main.get_command(app))}
    blocks = [
        f'"{part}": {{\n'
        + ",\n".join(f" {json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
        for part, entries in parts.items()
    ]
    SURFACE.write_text("{" + "\n},\n".join(blocks) + "\n}}\n")
