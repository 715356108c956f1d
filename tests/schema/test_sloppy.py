"""Null for an absent keyword, and a boolean `required`."""

import pytest
from naive import accepts, toy_vocabulary

import fsm_guide as fg
from fsm_guide.schema.dialects import DEFAULT

TOY = toy_vocabulary()
DRAFT_3_STYLE = {
    "type": "object",
    "required": None,
    "properties": {
        "a": {"type": "integer", "required": True, "minimum": None},
        "b": {
            "required": False,
            "properties": {"required": {"required": True}, "type": {"const": None}},
        },
    },
}


@pytest.mark.parametrize("keyword", [*sorted(DEFAULT.keywords - {"const"}), "$schema", "$defs"])
def test_null_is_absent(keyword):
    constraint = fg.JsonSchema({"items": {keyword: None}, "type": "array"})
    assert accepts(fg.compile(constraint, TOY, cache=None), '[1, {"a": null}]')
    assert constraint.parse("[1]") == [1]
    found = [f.pointer for f in fg.check_schema(constraint) if f.rule.endswith("keyword")]
    assert found == [f"/items/{keyword}"]


@pytest.mark.parametrize("in_registry", [False, True])
def test_a_boolean_required_means_what_its_author_meant(in_registry):
    constraint = fg.JsonSchema(DRAFT_3_STYLE)
    if in_registry:
        constraint = fg.JsonSchema({"$ref": "urn:a"}, registry={"urn:a": DRAFT_3_STYLE})
    index = fg.compile(constraint, TOY, cache=None)
    for text in ('{"a":1}', '{"a":1,"b":{"required":0,"type":null}}'):
        assert accepts(index, text) and constraint.parse(text)
    for text in ("{}", '{"a":1,"b":{}}', '{"a":1,"b":{"required":0,"type":0}}'):
        assert not accepts(index, text)
        with pytest.raises(fg.ValidationError):
            constraint.parse(text)


def test_the_lint_reports_the_marks():
    findings = fg.check_schema(DRAFT_3_STYLE, ignore=["sloppy-keyword:/properties/b"])
    assert [f.pointer for f in findings if f.rule == "sloppy-keyword"] == [
        "/required",
        "/properties/a/minimum",
        "/properties/a/required",
        "/properties/b/properties/required/required",
    ]


@pytest.mark.parametrize(
    "schema",
    [
        {"properties": {"a": {}}, "required": True},
        {"properties": {"a": {"$ref": "#/$defs/a"}}, "$defs": {"a": {"required": True}}},
        {"properties": {"a": None}},
    ],
)
def test_what_has_no_plain_meaning_is_refused(schema):
    with pytest.raises(fg.ConstraintError, match="must be"):
        fg.compile(fg.JsonSchema(schema), TOY, cache=None)


def test_data_is_left_alone():
    schema = {"enum": [{"type": None, "required": False}], "default": {"items": None}}
    assert fg.JsonSchema(schema).schema == schema
