"""Hostile constraints meet a limit that is named, and long use leaves memory flat."""

import functools
import gc
import weakref

import forgery
import pytest
from naive import accepts

import fsm_guide as fg

VOCABULARY = forgery.vocabulary()
DEEP = "(" * 50_000 + '"a"' + ")" * 50_000


def nested(depth):
    return functools.reduce(lambda inner, _: {"items": inner}, range(depth), {"type": "null"})


def unions(n):
    def branch(name):
        return {"required": [name, "shared"], "properties": {name: {"const": 1}}}

    return {"allOf": [{"anyOf": [branch(f"a{i}"), branch(f"b{i}")]} for i in range(n)]}


@pytest.mark.parametrize(
    ("kind", "source", "message"),
    [
        (fg.JsonSchema, lambda: nested(50_000), "max_depth"),
        (fg.JsonSchema, lambda: '{"items":' * 50_000 + "{}" + "}" * 50_000, "max_depth"),
        (fg.JsonSchema, lambda: nested(200), "^#/items/items.*max_depth=128"),
        (fg.JsonSchema, lambda: {"pattern": DEEP}, "^#/pattern.*max_depth"),
        (fg.Regex, lambda: DEEP, "max_depth"),
        (fg.Grammar, lambda: f"start: {DEEP}", "line 1.*max_depth"),
        (fg.Grammar, lambda: f"root ::= {DEEP}", "line 1.*max_depth"),
        (fg.Regex, lambda: "[ab]*a[ab]{40}", "max_states"),
        (fg.JsonSchema, lambda: {"items": {"pattern": "^[ab]*a[ab]{40}$"}}, "^#/items/pattern"),
        (fg.Regex, lambda: "((a{1000}){1000}){1000}", "max_states"),
        (fg.JsonSchema, lambda: unions(40), "^#/allOf.*alternatives"),
        (fg.Choice, lambda: ["a" * 2**24], "max_input_bytes"),
    ],
)
def test_hostile_constraints(kind, source, message):
    with pytest.raises(fg.LimitError, match=message):
        fg.compile(kind(source()), VOCABULARY, cache=None)


def test_a_loop_of_references_is_named():
    definitions = {"a": {"$ref": "#/$defs/b"}, "b": {"allOf": [{"$ref": "#/$defs/a"}]}}
    with pytest.raises(fg.ConstraintError, match=r"^#/\$defs/.*loop"):
        fg.compile(fg.JsonSchema({"$defs": definitions, "$ref": "#/$defs/a"}), VOCABULARY)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("max_input_bytes", 50),
        ("max_depth", 2),
        ("max_states", 50),
        ("max_memory", 500),
        ("max_seconds", 1e-9),
    ],
)
def test_each_limit_can_be_lowered(name, value):
    constraint = fg.JsonSchema({"items": {"items": {"items": {"pattern": "a[ab]{6}$"}}}})
    with pytest.raises(fg.LimitError, match=f"{name}={value}"):
        fg.compile(constraint, VOCABULARY, cache=None, limits=fg.Limits(**{name: value}))
    assert accepts(fg.compile(constraint, VOCABULARY, cache=None), '[[["abababa"]]]')


def test_a_limit_can_be_raised():
    limits = fg.Limits(max_depth=300, max_seconds=float("inf"))
    index = fg.compile(fg.JsonSchema(nested(200)), VOCABULARY, cache=None, limits=limits)
    assert accepts(index, "[" * 200 + "null" + "]" * 200)
    assert not accepts(index, "[" * 200 + "1" + "]" * 200)


@pytest.mark.parametrize("value", [0, -1, float("nan"), "8", None, True])
def test_a_limit_is_a_positive_number(value):
    with pytest.raises(fg.UsageError, match="max_seconds"):
        fg.Limits(max_seconds=value)


def test_indexes_and_guides_are_freed_without_the_collector(tmp_path):
    """benchmarks/soak.py does the same at length, and watches the whole process's memory."""
    references = []
    gc.disable()
    try:
        for constraint in [*forgery.constraints().values()] * 2:  # Misses, then hits.
            guide = fg.compile(constraint, VOCABULARY, cache=tmp_path).guide()
            guide.advance(int(guide.allowed_tokens()[0]))
            references += map(weakref.ref, (guide, guide.index, guide.index._program))
        del guide
        assert not any(reference() for reference in references)
    finally:
        gc.enable()


def test_steps_that_are_taken_back_use_no_memory():
    guide = fg.compile(fg.JsonSchema({"type": "array"}), VOCABULARY).guide()
    tokens, size = VOCABULARY.encode('[[{"ab": [12, "abc"]}]]'), guide._arena.nbytes
    for _ in range(1000):
        for token in tokens:
            guide.advance(token)
        guide.rollback(len(tokens))
    assert guide._arena.nbytes == size
