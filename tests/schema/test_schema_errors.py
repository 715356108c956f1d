"""Malformed, unsatisfiable and hostile schemas, and large ones that must stay small."""

import json

import pytest
from naive import accepts, toy_vocabulary
from normal_forms import form_of
from schema_cases import INT, STR, closed

import fsm_guide as fg
from fsm_guide.schema.validate import first_error

VOCABULARY = toy_vocabulary('{"', '": ', '", "')


def index_of(schema, **options):
    return fg.compile(fg.JsonSchema(schema, **options), VOCABULARY, cache=None)


def nested(wrap, depth):
    schema = INT
    for _ in range(depth):
        schema = wrap(schema)
    return schema


def chain(wrap, length):
    links = {str(i): wrap({"$ref": f"#/$defs/{i + 1}"}) for i in range(length)}
    return {"$ref": "#/$defs/0", "$defs": {**links, str(length): INT}}


@pytest.mark.parametrize(
    ("schema", "pointer"),
    [
        ({"type": "strng"}, "/type"),
        ({"minLength": -1}, "/minLength"),
        ({"maxItems": "three"}, "/maxItems"),
        ({"multipleOf": 0}, "/multipleOf"),
        ({"pattern": "("}, "/pattern"),
        ({"format": ["date"]}, "/format"),
        ({"enum": "abc"}, "/enum"),
        ({"anyOf": {}}, "/anyOf"),
        ({"properties": {"a/b": "string"}}, "/properties/a~1b"),
        ({"required": ["a", 1]}, "/required/1"),
        ({**STR, "required": True}, "/required"),
        ({"$ref": "#/$defs/missing"}, "/$ref"),
        ({"$ref": "file:///etc/passwd"}, "/$ref"),
        ({"$schema": "http://json-schema.org/draft-03/schema#"}, "/$schema"),
        ({"$ref": "#"}, "/$ref"),
        ({"allOf": [{"$ref": "#"}]}, ""),
        ({"not": {"$ref": "#"}}, ""),
    ],
)
def test_a_malformed_schema_is_refused_with_its_pointer(schema, pointer):
    with pytest.raises(fg.ConstraintError) as caught:
        index_of(schema)
    assert caught.value.pointer == pointer
    with pytest.raises(fg.ConstraintError):
        first_error(schema, {"a/b": 1})


@pytest.mark.parametrize(
    ("schema", "pointer", "reason"),
    [
        (False, "", "is false"),
        (closed(n={**INT, "minimum": 3, "maximum": 2}), "/properties/n", '"minimum" is above'),
        ({**INT, "minimum": 0.2, "maximum": 0.8}, "", '"minimum", "maximum"'),
        ({**STR, "pattern": "^abc", "maxLength": 2}, "", '"pattern", "maxLength"'),
        ({**STR, "enum": [1]}, "", '"enum"'),
        ({**closed(), "required": ["a"]}, "", "the key 'a' is required, but also forbidden"),
        (closed(next={"$ref": "#"}), "", "without end"),
        ({"oneOf": [INT, INT]}, "", '"oneOf"'),
        ({"type": "array", "items": {"enum": [1]}, "uniqueItems": True, "minItems": 2}, "", "uniq"),
    ],
)
def test_an_unsatisfiable_schema_is_reported_with_the_reason(schema, pointer, reason):
    with pytest.raises(fg.UnsatisfiableError) as caught:
        index_of(schema)
    assert caught.value.pointer == pointer
    assert reason in str(caught.value)


def test_narrowing_that_leaves_nothing_is_a_limit_and_not_unsatisfiable():
    schema = {"type": "array", "not": {"uniqueItems": True}}
    with pytest.raises(fg.LimitError, match="no other value is left"):
        index_of(schema)
    assert index_of(schema, defer=True).deferred == ("/not/uniqueItems",)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda inner: {"items": inner},
        lambda inner: {"properties": {"a": inner}},
        lambda inner: {"not": inner},
        lambda inner: {"allOf": [inner]},
        lambda inner: {"const": [inner]},
    ],
)
def test_deep_nesting_is_a_limit(wrap):
    schema = nested(wrap, 50_000)
    for read in (form_of, index_of):
        with pytest.raises(fg.LimitError):
            read(schema)


@pytest.mark.parametrize("keyword", ["anyOf", "oneOf"])
def test_a_product_of_unions_that_share_a_key_is_a_limit(keyword):
    unions = [{keyword: [{"required": [f"{x}{i}", "z"]} for x in "ab"]} for i in range(40)]
    with pytest.raises(fg.LimitError, match="alternatives"):
        index_of({"allOf": unions})


def test_long_chains_and_doubling_references_take_no_stack_and_stay_linear():
    assert accepts(index_of(chain(lambda link: link, 5000)), "1")
    assert accepts(index_of(chain(lambda link: {"allOf": [link, link]}, 60)), "1")
    deep = index_of(chain(lambda link: closed(a=link), 1500))
    assert accepts(deep, '{"a":' * 1500 + "1" + "}" * 1500)
    doubling = chain(lambda link: {"properties": {"a": link, "b": link}}, 100)
    assert index_of(doubling).n_states < 100 * 100


def test_a_deep_value_is_validated_without_the_stack():
    value = nested(lambda inner: [inner], 5000)
    error = first_error({"type": "array", "items": {"$ref": "#"}}, value)
    assert error.startswith("#" + "/0" * 5000 + ": ")


@pytest.mark.parametrize(
    "bounded",
    [
        lambda n: {**STR, "maxLength": n},
        lambda n: {**STR, "pattern": "^[a-z]+@[a-z]+$", "maxLength": n},
        lambda n: {"type": "object", "propertyNames": {"minLength": 1, "maxLength": n}},
        lambda n: {"type": "array", "items": INT, "maxItems": n},
        lambda n: {"type": "array", "items": {**STR, "maxLength": 80}, "maxItems": n},
    ],
)
def test_size_does_not_grow_with_a_bound(bounded):
    small, large = index_of(bounded(50)), index_of(bounded(65536))
    assert (large.n_states, large.nbytes) == (small.n_states, small.nbytes)


@pytest.mark.parametrize(
    ("schema", "most", "make"),
    [
        ({**STR, "maxLength": 65536}, 65536, lambda n: "é" * n),
        ({"maxItems": 10000}, 10000, lambda n: [0] * n),
        ({"items": {"maxLength": 80}, "maxItems": 50}, 50, lambda n: ["x" * 80] * n),
    ],
)
def test_large_bounds_are_exact(schema, most, make):
    index = index_of(schema)
    assert accepts(index, json.dumps(make(most), ensure_ascii=False))
    assert not accepts(index, json.dumps(make(most + 1), ensure_ascii=False))


@pytest.mark.parametrize("key_order", ["declared", "any"])
def test_optional_keys_are_linear(key_order):
    schema = {"properties": {f"key{i}": INT for i in range(2000)}, "additionalProperties": False}
    index = index_of(schema, key_order=key_order)
    assert index.n_states < 2000 * 20
    assert accepts(index, '{"key7": 1, "key1999": 2}')
    assert accepts(index, '{"key1999": 1, "key7": 2}') == (key_order == "any")


def test_members_and_tagged_branches_are_linear():
    index = index_of({"enum": [f"sku{i:05}" for i in range(20000)]})
    assert index.n_states < 20000 * 3
    assert accepts(index, '"sku19999"') and not accepts(index, '"sku20000"')
    branches = [{"properties": {"k": {"const": i}}, "required": ["k"]} for i in range(300)]
    assert len(form_of({"oneOf": branches}).root.objects) == 300


@pytest.mark.parametrize("keyword", ["required", "properties", "dependentRequired"])
def test_closing_reports_a_malformed_condition_without_branches(keyword):
    schema = fg.JsonSchema({"properties": {}, "if": {keyword: 3}}, extra_keys="nested")
    with pytest.raises(fg.ConstraintError, match=f"#/if/{keyword}: this is 3"):
        fg.check_schema(schema)
