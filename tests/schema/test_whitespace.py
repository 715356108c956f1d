"""Each whitespace style takes its own spellings, and no others."""

import json

import pytest
from naive import accepts, toy_vocabulary

import fsm_guide as fg

TOY = toy_vocabulary("\n  ", "    ", '": ', ",\n", " {", "\n}")
VALUE = {"a": [1, {"b": []}, {}], "c": "x y"}
SPELLINGS = {
    "compact": json.dumps(VALUE, separators=(",", ":")),
    "spaced": json.dumps(VALUE),
    **{width: json.dumps(VALUE, indent=width) for width in (0, 2, 4, "\t")},
}


def index_of(**options):
    return fg.compile(fg.JsonSchema({"type": "object"}, **options), TOY, cache=None)


@pytest.mark.parametrize("style", ["compact", "spaced", 0, 2, 4])
def test_a_fixed_style_is_that_of_json_dumps(style):
    index = index_of(whitespace=style)
    assert [name for name, text in SPELLINGS.items() if accepts(index, text)] == [style]


def test_the_default_takes_every_style():
    index = index_of()
    assert all(accepts(index, text) for text in SPELLINGS.values())


@pytest.mark.parametrize(
    "text",
    [" {}", "{} ", "{}\n", "{  }", "{\n\n}", "{ \n}", "{\r\n}", '{"a" :1}', '{"a":1 ,"b":2}'],
)
def test_the_default_refuses_other_gaps(text):
    assert not accepts(index_of(), text)


@pytest.mark.parametrize("most", [0, 3, 64])
def test_an_indent_is_bounded(most):
    index = index_of(max_indent=most)
    assert [accepts(index, "{\n" + " " * n + "}") for n in (most, most + 1)] == [True, False]


def test_an_inline_gap_is_at_most_one_space():
    schema = {"additionalProperties": {"type": "array", "uniqueItems": True}}
    index = fg.compile(fg.JsonSchema(schema, whitespace="inline"), toy_vocabulary(), cache=None)
    assert all(accepts(index, text) for text in ('{"a":[1,2]}', '{ "a": [ 1,2 ], "b":[] }'))
    assert not any(accepts(index, text) for text in ('{"a":  []}', '{\n"a":[]}', '{"a":[1, 1]}'))
