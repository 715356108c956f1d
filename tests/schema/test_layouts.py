"""A layout that is chosen by `x-guidance`, or by a tag's count of whitespace."""

import json

import pytest
from naive import accepts, after, assert_mask_is_walk, toy_vocabulary

import fsm_guide as fg
from benchmarks.checks.parsers import with_llguidance
from fsm_guide.storage.mask_keys import mask_key

WORDS = toy_vocabulary("  ", "   ", ", ", ",  ", "\n ", " 1", "  1")
TEXTS = ['{"a":[1,2]}', '{"a": [1, 2]}', '{"a":[1, 2]}', '{\n "a":[1]\n}', '{\n   "a":[1]\n}']


def compiled(constraint):
    return fg.compile(constraint, WORDS, cache=None)


@pytest.mark.parametrize(
    ("guidance", "kept"),
    [
        ({"lenient": True, "coerce_one_of": True, "whitespace_pattern": None}, [0, 1, 2, 3, 4]),
        ({"whitespace_flexible": False}, [0]),
        ({"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}, [1]),
        ({"item_separator": ", ?", "key_separator": ": "}, [1]),
        ({"whitespace_pattern": " ?"}, [0, 1, 2]),
        ({"whitespace_pattern": r"\s{1,2}"}, [0, 1, 2, 3]),
    ],
)
def test_x_guidance_chooses_a_layout_that_llguidance_takes(guidance, kept):
    schema = {"type": "object", "x-guidance": guidance}
    source, valid = f"start: %json {json.dumps(schema)}", [TEXTS[at] for at in kept]
    for index in map(compiled, (fg.JsonSchema(schema), fg.Grammar(source))):
        assert [text for text in TEXTS if accepts(index, text)] == valid
    assert all(map(with_llguidance(source), valid))


@pytest.mark.parametrize(
    ("schema", "kind", "pointer"),
    [
        ({"x-guidance": {"item_separator": ";"}}, fg.UnsupportedError, "/x-guidance"),
        ({"x-guidance": {"item_separator": "("}}, fg.ConstraintError, "/x-guidance"),
        ({"x-guidance": {"indent": 2}}, fg.UnsupportedError, "/x-guidance/indent"),
        ({"x-guidance": {"lenient": "yes"}}, fg.ConstraintError, "/x-guidance/lenient"),
        ({"x-guidance": []}, fg.ConstraintError, "/x-guidance"),
        ({"items": {"x-guidance": {}}}, fg.UnsupportedError, "/items/x-guidance"),
        ({"x-guidance": {"json_allowed_escapes": "n"}}, fg.UnsupportedError, "/x-guidance"),
    ],
)
def test_x_guidance_that_cannot_be_enforced_is_refused(schema, kind, pointer):
    with pytest.raises(kind) as caught:
        compiled(fg.JsonSchema(schema))
    assert caught.value.pointer == pointer


def test_x_guidance_holds_in_a_tool_and_is_no_annotation_to_a_bundle():
    schema = {"properties": {"a": {}}, "x-guidance": {"whitespace_flexible": False}}
    index = compiled(fg.ToolCalls([{"name": "f", "parameters": schema}], tool_choice="required"))
    call = '<tool_call>\n{"name": "f", "arguments": %s}\n</tool_call>'
    assert [text for text in TEXTS if accepts(index, call % text)] == TEXTS[:1]
    assert mask_key(fg.JsonSchema(schema)) != mask_key(fg.JsonSchema({"properties": {"a": {}}}))


@pytest.mark.parametrize("most", [1, 2, 3])
def test_a_tag_counts_any_whitespace(most):
    node = {"type": "json_schema", "json_schema": {"uniqueItems": True}, "max_whitespace_cnt": most}
    index = compiled(fg.StructuralTag({"type": "structural_tag", "format": node}))
    for gap in ("", " ", "  ", "   ", "    ", "\t\t", "\n", "\n ", "\n   "):
        assert accepts(index, f"[{gap}1,{gap}2{gap}]") == (len(gap) <= most), gap
        assert_mask_is_walk(after(index, f"[1,{gap[:most]}"))
