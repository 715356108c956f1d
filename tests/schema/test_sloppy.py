"""Schemas as people send them give what clean ones give, and never let an invalid value in."""

import copy
import json
import random
import re
import warnings

import pytest
from naive import accepts, toy_vocabulary
from random_schemas import random_schema, random_value
from schema_cases import DRAFT_7, DRAFT_2019, INT, STR
from typer.testing import CliRunner

import fsm_guide as fg
from fsm_guide.cli.app import app
from fsm_guide.migration import recompiled
from fsm_guide.schema import meanings, sloppy
from fsm_guide.schema.dialects import DEFAULT
from fsm_guide.schema.documents import inner_schemas
from fsm_guide.schema.validate import first_error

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


def index_of(constraint):
    return fg.compile(constraint, TOY, cache=None)


def listing(items):
    return {"type": "array", "items": items}


@pytest.mark.parametrize(
    ("names", "clean"),
    [
        (["OBJECT", "dict", "HashMap", "Hashtable", "Map<String, Any>"], {"type": "object"}),
        (["ARRAY", "tuple", "ArrayList", "Queue", "Stack", "List[Person]"], {"type": "array"}),
        (["Tuple[int, str]", "Set", "java.util.List"], {"type": "array"}),
        (["STRING", "String", "str", "char", "varchar", "Type.STRING", "str, optional"], STR),
        (["int", "long", "short", "byte", "Bigint", "INT(11)", "i64"], INT),
        (["float", "double", "DOUBLE PRECISION", "decimal(10, 2)"], {"type": "number"}),
        (["bool", "Boolean"], {"type": "boolean"}),
        (["any", "Any", "", "TYPE_UNSPECIFIED", ["int", "any"]], {}),
        (["VARCHAR(8)"], {**STR, "maxLength": 8}),
        (["uint32"], {**INT, "minimum": 0}),
        (["List[int]", "int[]", "Array<Integer>", "tuple[int, ...]"], listing(INT)),
        (["str[][]"], listing(listing(STR))),
        (["Dict[str, List[int]]"], {"type": "object", "additionalProperties": listing(INT)}),
        (["Optional[int]", "int | None", ["INTEGER", None]], {"type": ["integer", "null"]}),
        (["Union[int[], str]"], {"type": ["array", "string"], "items": INT}),
        (["int[] | str[]"], {"type": ["array"]}),
        ([["uint", "float"]], {"type": ["integer", "number"]}),
    ],
)
def test_the_names_of_types(names, clean):
    for name in names:
        assert fg.JsonSchema({"items": {"type": name}}).schema == {"items": clean}, name


@pytest.mark.parametrize(
    "name", ["strng", "datetime", "bytes", "Person", "int|", "[int]x", [["int"]], 3, "a[" * 999]
)
def test_a_name_with_no_single_meaning_is_refused(name):
    with pytest.raises(fg.ConstraintError, match="^#/type: .*must be one of"):
        index_of(fg.JsonSchema({"type": name}))


PET = {"type": "object", "properties": {"name": STR}}
SAME = [
    ({"minimum": "2", "exclusiveMaximum": "-2.5e-1"}, {"minimum": 2, "exclusiveMaximum": -0.25}),
    ({"minimum": 1, "exclusiveMinimum": "true"}, {"minimum": 1, "exclusiveMinimum": True}),
    ({"uniqueItems": "True"}, {"uniqueItems": True}),
    ({"additionalProperties": "false"}, {"additionalProperties": False}),
    ({"properties": {"a": {"required": "true"}}}, {"properties": {"a": {}}, "required": ["a"]}),
    ({"properties": []}, {"properties": {}}),
    ({"properties": {"a": []}, "anyOf": [[]]}, {"properties": {"a": {}}, "anyOf": [{}]}),
    ({"additionalProperties": [], "$defs": []}, {"additionalProperties": {}, "$defs": {}}),
    ({"prefixItems": [INT], "items": []}, {"prefixItems": [INT], "items": {}}),
    ({"required": {}}, {"required": []}),
    ({"maxlength": 1, "MIN_LENGTH": "1"}, {"maxLength": 1, "minLength": 1}),
    ({"max-items": "3", "min_items": None}, {"maxItems": 3}),
    ({"type_": "STRING", "Nullable": True}, {**STR, "nullable": True}),
    (
        {**STR, "Nullable": False, "Description": "a"},
        {**STR, "nullable": False, "description": "a"},
    ),
    ({"maxLength": 1, "max_length": "1"}, {"maxLength": 1}),
    ({"maxLength": None, "max_length": 1}, {"maxLength": 1}),
    ({"any_of": [{"Type": "int"}]}, {"anyOf": [INT]}),
    ({"one_of": [{"max_length": 1}, INT]}, {"oneOf": [{"maxLength": 1}, INT]}),
    ({"not": {"type": "int", "minimum": "1"}}, {"not": {**INT, "minimum": 1}}),
    ({"$schema": DRAFT_7, "type": "int"}, {"$schema": DRAFT_7, **INT}),
    ({**PET, "additional_properties": False}, {**PET, "additionalProperties": False}),
    ({"prefix_items": [INT], "Items": False}, {"prefixItems": [INT], "items": False}),
    (
        {"items": {"ref": "#/defs/Pet"}, "defs": {"Pet": {**PET, "type": "OBJECT"}}},
        {"items": {"$ref": "#/$defs/Pet"}, "$defs": {"Pet": PET}},
    ),
    (
        {"ref": "#/$defs/type", "defs": {"type": {"any_of": [INT]}}},
        {"$ref": "#/$defs/type", "$defs": {"type": {"anyOf": [INT]}}},
    ),
    (
        {"any_of": [INT, {"items": {"$ref": "#/any_of/0"}}]},
        {"anyOf": [INT, {"items": {"$ref": "#/anyOf/0"}}]},
    ),
    (
        {"$ref": "#/components/Items", "components": {"Items": {"type": "int"}}},
        {"$ref": "#/components/Items", "components": {"Items": INT}},
    ),
]


@pytest.mark.parametrize(("written", "clean"), SAME)
def test_a_slip_is_read_as_it_was_meant(written, clean):
    constraint = fg.JsonSchema(written)
    assert constraint.schema == clean and index_of(constraint).n_states
    assert fg.instructions(constraint) == fg.instructions(clean)
    rules = {finding.rule for finding in fg.check_schema(written)}
    assert rules & {"sloppy-keyword", "misspelt-keyword"}


@pytest.mark.parametrize("keyword", ["propertyOrdering", "property_ordering"])
@pytest.mark.parametrize("more", [{}, {"$schema": DRAFT_7}])
def test_property_ordering_gives_the_declared_order(keyword, more):
    schema = {"properties": dict.fromkeys("abc", INT), "required": [*"abc"], keyword: [*"cxa"]}
    index = index_of(fg.JsonSchema(schema | more))
    assert accepts(index, '{"c":1,"a":1,"b":1}') and not accepts(index, '{"a":1,"b":1,"c":1}')


@pytest.mark.parametrize(
    "schema",
    [
        {"properties": {"max_items": INT, "Type": STR, "any_of": {}, "ref": STR, "defs": {}}},
        {"properties": {"Items": {}, "x": {"$ref": "#/properties"}}, "required": ["Items"]},
        {"enum": [{"type": "int", "max_items": "1"}, "1", []], "items": {"$ref": "#/enum/0"}},
        {"const": {"properties": []}, "default": {"Type": "dict"}, "examples": [{"minimum": "2"}]},
        {"_format": "date", "_max_length": 1, "$type": "int", "x-ui": {"type": "int"}},
        {"dependencies": {"a": []}, "dependentRequired": {"a": []}, "pattern": "1"},
        {"x-exact-keywords": True, "max_length": 1, "not": {"min_length": 1}},
    ],
)
def test_what_is_no_slip_is_left_alone(schema):
    assert fg.JsonSchema(schema).schema == schema
    assert not sloppy.tidy(copy.deepcopy(schema), None)


SHORT = {"max_length": 1}
WIDENING = [
    ({"not": SHORT}, "/not/max_length"),
    ({"not": {"items": {"allOf": [SHORT]}}}, "/not/items/allOf/0/max_length"),
    ({"oneOf": [SHORT, STR]}, "/oneOf/0/max_length"),
    ({"if": SHORT, "then": INT}, "/if/max_length"),
    ({"contains": SHORT, "maxContains": 1}, "/contains/max_length"),
    ({"not": {"$ref": "#/$defs/a"}, "$defs": {"a": SHORT}}, "/$defs/a/max_length"),
    ({"items": SHORT, "not": {"$ref": "#/items"}}, "/items/max_length"),
    ({"not": {"$ref": "#a"}, "defs": {"a": {"$anchor": "a", **SHORT}}}, "/defs/a/max_length"),
    ({"not": {"$ref": "urn:short"}}, "/not/$ref/max_length"),
    (
        {"$dynamicAnchor": "a", **SHORT, "items": {"$ref": "urn:dynamic"}},
        "/max_length",
    ),
    ({**STR, "Nullable": True}, "/Nullable"),
    ({"Properties": {"a": {}}, "additionalProperties": False}, "/Properties"),
    ({"pattern_properties": {"a": {}}, "additionalProperties": INT}, "/pattern_properties"),
    ({"additional_properties": True, "unevaluatedProperties": False}, "/additional_properties"),
    ({"allOf": [{"any_of": [PET]}], "unevaluatedProperties": False}, "/allOf/0/any_of"),
    ({"prefix_items": [STR], "items": INT}, "/prefix_items"),
    ({"anyOf": [{"Contains": STR}], "unevaluatedItems": False}, "/anyOf/0/Contains"),
    ({"contains": STR, "min_contains": 0}, "/min_contains"),
    ({"pattern": "a", "x_pattern_syntax": "rust"}, "/x_pattern_syntax"),
]


@pytest.mark.parametrize(("schema", "pointer"), WIDENING)
def test_a_keyword_that_could_widen_the_output_is_refused(schema, pointer):
    dynamic = {"$dynamicAnchor": "a", "items": {"not": {"$dynamicRef": "#a"}}}
    constraint = fg.JsonSchema(schema, registry={"urn:short": SHORT, "urn:dynamic": dynamic})
    with pytest.raises(fg.ConstraintError, match="could allow.*switch it off") as caught:
        index_of(constraint)
    assert caught.value.pointer == pointer
    assert (pointer, "does-not-compile") in [
        (finding.pointer, finding.rule) for finding in fg.check_schema(constraint)
    ]


@pytest.mark.parametrize(
    "schema",
    [
        {"$schema": DRAFT_7, "maxlength": 1},
        {"$schema": DRAFT_2019, "not": {"max_length": 5, "const": 0}},
        {"$ref": "#/$defs/a", "$defs": {"a": {"$id": "urn:a", "$schema": DRAFT_7, **SHORT}}},
        {"maxLength": 2, **SHORT},
        {"max_length": "short"},
        {"ref": "User"},
        {"allOf": [{"properties": {"a": {}}}], "additional_properties": False},
        {
            "all_of": [{"$ref": "#/$defs/closed"}, {"properties": {"a": {}}}],
            "$defs": {"closed": {"additionalProperties": False}},
        },
    ],
)
def test_a_near_miss_that_is_not_read_gives_a_warning_every_time(schema, tmp_path):
    for _ in ("compiled", "cached"):
        with pytest.warns(fg.FsmGuideWarning, match="^#/.*has no effect, since"):
            index = fg.compile(fg.JsonSchema(schema), TOY, cache=tmp_path)
        assert accepts(index, '"ab"')
    assert [f.rule for f in fg.check_schema(schema)].count("misspelt-keyword") == 1


def test_a_warning_points_into_a_request_and_names_an_entry_of_a_bundle():
    tools = fg.ToolCalls([{"name": "f", "parameters": {"$schema": DRAFT_7, **SHORT}}])
    with pytest.warns(fg.FsmGuideWarning, match="^#/tools/0/parameters/max_length: "):
        index_of(tools)
    with pytest.warns(fg.FsmGuideWarning, match="has no effect: mine;"):
        fg.compile_many({"mine": tools}, TOY, cache=None, progress=False)


def misspell(schema, rng):
    """Respell some of the keywords of a schema, in place."""
    pending = [schema]
    while pending:
        if isinstance(raw := pending.pop(), dict):
            pending += [inner for inner, _ in inner_schemas(raw, ())]
            for key in list(raw):
                is_chosen = key in meanings.KINDS and key[0] != "$" and rng.random() < 0.25
                raw[re.sub("([A-Z])", r"_\1", key).upper() if is_chosen else key] = raw.pop(key)


def test_a_misspelt_schema_is_refused_or_allows_no_more_than_to_a_validator():
    n_read = n_refused = 0
    for seed in range(1200):
        rng = random.Random(seed)
        clean, focus = random_schema(rng)
        if not isinstance(clean, dict):
            continue
        clean = json.loads(json.dumps({k: v for k, v in clean.items() if k != "$schema"}))
        misspell(written := copy.deepcopy(clean), rng)
        schema, _, slips = sloppy.tidied(json.dumps(written, separators=(",", ":")), "null")
        walked = copy.deepcopy(written)
        assert len(sloppy.tidy(walked, None)) == len(slips) and walked == schema
        if any(slip.outcome == "refused" for slip in slips):
            n_refused += 1
        elif slips:
            n_read += 1
            assert schema == clean or any(slip.outcome == "ignored" for slip in slips)
            for value in (random_value(rng, 2, focus) for _ in range(8)):
                try:
                    assert first_error(schema, value) or not first_error(written, value), written
                except fg.LimitError:  # A loop of references.
                    break
    assert n_read > 200 and n_refused > 50


SENT = {
    "type": "dict",
    "properties": {"a": {"ref": "#/defs/A"}},
    "required": ["a"],
    "defs": {"A": {"type": "ArrayList", "items": {"type": "long"}, "max_items": "1"}},
}
CALL = '<tool_call>\n{"name": "f", "arguments": %s}\n</tool_call>'
TOOL = {"type": "function", "function": {"name": "f", "parameters": SENT}}
FORMAT = {"type": "json_schema", "json_schema": {"name": "a", "schema": SENT}}
STRUCTURES = {"structures": [{"begin": "<", "schema": SENT, "end": ">"}], "triggers": ["<"]}


@pytest.mark.parametrize(
    ("constraint", "around"),
    [
        (fg.JsonSchema(json.dumps(SENT)), "%s"),
        (fg.JsonSchema({"ref": "urn:a"}, registry={"urn:a": SENT}), "%s"),
        (fg.ToolCalls([TOOL]), CALL),
        (fg.from_request({"tools": [TOOL]}), CALL),
        (fg.from_request({"response_format": FORMAT}), "%s"),
        (fg.StructuralTag({"format": {"type": "json_schema", "json_schema": SENT}}), "%s"),
        (fg.StructuralTag(STRUCTURES), "<%s>"),
        (fg.Grammar(f"start: %json {json.dumps(SENT)}"), "%s"),
    ],
)
def test_slips_are_read_wherever_a_schema_enters(constraint, around):
    index = index_of(constraint)
    good, *bad = (around % text for text in ('{"a": [1]}', '{"a": [1, 2]}', '{"a": [""]}'))
    assert accepts(index, good) and not any(accepts(index, text) for text in bad)
    if isinstance(constraint, fg.JsonSchema | fg.ToolCalls):
        assert constraint.parse(good)
        for text in bad:
            with pytest.raises(fg.ValidationError):
                constraint.parse(text)


@pytest.mark.parametrize("parameters", [[], {"type": "OBJECT", "properties": []}, {"type": "any"}])
def test_a_tool_without_arguments(parameters):
    assert accepts(index_of(fg.ToolCalls([{"name": "f", "parameters": parameters}])), CALL % "{}")
    with pytest.raises(fg.UnsatisfiableError, match="arguments are an object"):
        index_of(fg.ToolCalls([{"name": "f", "parameters": {"type": "STRING"}}]))


def test_the_command_line_knows_such_a_file_for_a_schema(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps({"any_of": [{"ref": "b.json"}], "text": {}}))
    (tmp_path / "b.json").write_text(json.dumps({"Type": "int"}))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        result = CliRunner().invoke(app, ["check", str(tmp_path), "--ignore", "misspelt-keyword"])
    assert not result.stderr and {*re.findall(r"\[(.*)\]$", result.stdout, re.M)} == {
        "sloppy-keyword"
    }


@pytest.mark.parametrize(
    "constraint",
    [
        fg.JsonSchema({"not": {"$ref": "urn:a"}}, registry={"urn:a": {**STR, **SHORT}}),
        fg.Grammar('start: %json {\n "not": {"type": "string", "max_length": 1}}'),
    ],
)
def test_a_stored_source_that_is_now_refused_keeps_its_old_meaning(constraint):
    index = fg.Index(recompiled(constraint._source, TOY, None), TOY, None, False)
    assert accepts(index, "1") and not accepts(index, '"ab"')
