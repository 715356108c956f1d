"""What each keyword and option means, from a schema to the texts that a guide takes."""

import json
import tarfile
from pathlib import Path

import pytest
from naive import accepts, after, toy_vocabulary
from normal_forms import respelt
from schema_cases import INT, MEANING, SPELLING, STR, closed

import fsm_guide as fg
from fsm_guide.schema.validate import first_error

DATA = Path(__file__).parents[3] / "shared" / "data"
VOCABULARY = toy_vocabulary('{"', '": ', '", "', "},", "[]", "null", "ab", "12")
UNIQUE = {"type": "array", "items": STR, "uniqueItems": True}
CROWDED = {**UNIQUE, "prefixItems": [STR, {"const": "a"}], "minItems": 2}


def index_of(schema, **options):
    return fg.compile(fg.JsonSchema(schema, **options), VOCABULARY, cache=None)


def taken(index, texts):
    return [text for text in texts if accepts(index, text)]


@pytest.mark.parametrize("name", [*MEANING, *SPELLING])
def test_texts(name):
    schema, good, bad = (MEANING | SPELLING)[name]
    good, bad = good.split(" | "), bad.split(" | ")
    assert taken(index_of(schema, key_order="declared"), good + bad) == good


@pytest.mark.parametrize("name", MEANING)
def test_parse_and_any_key_order_agree_with_the_guide(name):
    schema, good, bad = MEANING[name]
    good, bad = good.split(" | "), bad.split(" | ")
    assert taken(index_of(schema, key_order="any"), good + bad) == good
    for text in good:
        assert fg.JsonSchema(schema).parse(text) == json.loads(text)
    for text in bad:
        with pytest.raises(fg.ValidationError):
            fg.JsonSchema(schema).parse(text)


def test_any_key_order_takes_each_key_once():
    index = index_of({"properties": {"a": INT, "b": INT}, "required": ["a"]}, key_order="any")
    good = ['{"b": 1, "a": 1}', '{"x": 1, "a": 1, "y": 1, "b": 1}']
    assert taken(index, [*good, '{"a": 1, "b": 1, "a": 1}', '{"b": 1}']) == good


def test_without_extra_keys_only_those_that_a_keyword_allows_are_left():
    branches = [{"properties": {name: INT}, "required": [name]} for name in "ab"]
    properties = {"free": {}, "map": {"additionalProperties": INT}, "one": {"oneOf": branches}}
    index = index_of({"properties": properties, "required": ["named"]}, extra_keys=False)
    good = ['"free": {"x": 1}', '"map": {"x": 1}', '"one": {"b": 1}']
    bad = ['"x": 1', '"one": {"a": 1, "x": 1}', '"one": {"a": 1, "b": "wrong"}']
    assert [text for text in good + bad if accepts(index, f'{{{text}, "named": 1}}')] == good


@pytest.mark.parametrize("style", ["compact", "spaced", 2])
def test_a_fixed_style_takes_one_layout(style):
    value = {"a": [1, {}], "b": {"c": []}}
    layouts = {
        "compact": json.dumps(value, separators=(",", ":")),
        "spaced": json.dumps(value),
        2: json.dumps(value, indent=2),
    }
    assert taken(index_of({}, whitespace=style), layouts.values()) == [layouts[style]]


def test_other_documents_come_from_the_registry():
    registry = {"https://example.com/n": {"$defs": {"small": {"$ref": "#/$defs/n"}, "n": INT}}}
    schema = {"$ref": "https://example.com/n#/$defs/small"}
    assert taken(index_of(schema, registry=registry), ["1", '"a"']) == ["1"]
    with pytest.raises(fg.ConstraintError, match="never fetched"):
        index_of(schema)


@pytest.mark.parametrize(
    ("inner", "keyword", "good", "bad"),
    [
        (CROWDED, "uniqueItems", '["b", "a"]', '["a", "a"]'),
        ({**STR, "pattern": r"^(.)\1$"}, "pattern", '"éé"', '"ab"'),
        ({"patternProperties": {r"(.)\1": INT}}, r"patternProperties/(.)\1", "{}", '{"aa": []}'),
    ],
)
def test_what_no_automaton_holds_is_refused_or_deferred(inner, keyword, good, bad):
    schema, pointer = closed(x=inner), f"/properties/x/{keyword}"
    with pytest.raises(fg.UnsupportedError) as caught:
        index_of(schema)
    assert caught.value.pointer == pointer
    index = index_of(schema, defer=True)
    assert index.deferred == (pointer,)
    good, bad = (f'{{"x": {text}}}' for text in (good, bad))
    assert taken(index, [good, bad, '{"y": 1}']) == [good, bad]
    assert index.constraint.parse(good) == json.loads(good)
    with pytest.raises(fg.ValidationError, match="^#/x"):
        index.constraint.parse(bad)


def test_a_minimum_of_keys_with_bounded_names():
    few = index_of({"propertyNames": {"pattern": "^[A-Z]{2}$"}, "minProperties": 2})
    assert taken(few, ['{"DE": 1, "FR": 1}', '{"DE": 1, "DE": 1}']) == ['{"DE": 1, "FR": 1}']
    short = index_of({"type": "object", "propertyNames": {"maxLength": 3}, "minProperties": 2})
    assert taken(short, ['{"a": 1, "b": 1}', '{"a": 1, "a": 1}']) == ['{"a": 1, "b": 1}']
    schema = {"type": "object", "propertyNames": {"pattern": "^[a-k]{1,3}$"}, "minProperties": 2000}
    with pytest.raises(fg.LimitError, match="^#/minProperties: .*defer=True"):
        index_of(schema)
    index = index_of(schema, defer=True)
    assert index.deferred == ("/minProperties",) and accepts(index, '{"a": 1, "b": 1}')


def test_an_unenforceable_keyword_that_cannot_apply_is_harmless():
    assert accepts(index_of({**UNIQUE, "maxItems": 1}), '["a"]')
    assert accepts(index_of({**INT, "$defs": {"unused": CROWDED}}), "1")


def test_many_overlapping_branches_are_narrowed_with_a_warning():
    def branch(i):
        properties = {f"k{i}": INT} | {f"k{i}_{j}": {"minimum": j} for j in range(5)}
        return {"type": "object", "properties": properties, "required": [f"k{i}"]}

    with pytest.warns(fg.FsmGuideWarning, match="#/oneOf/"):
        index = index_of({"oneOf": [branch(i) for i in range(8)]})
    assert index.narrowed
    good = [f'{{"k{i}": 1, "k{i}_4": 4}}' for i in range(8)]
    assert taken(index, [*good, '{"k0": 1, "k7": 1}', '{"k7": 1, "k0": 1}']) == good


def test_a_branch_that_cannot_end_is_never_entered():
    endless = {
        "type": "object",
        "properties": {"next": {"$ref": "#/$defs/e"}},
        "required": ["next"],
    }
    schema = {"anyOf": [{"$ref": "#/$defs/e"}, {"type": "null"}], "$defs": {"e": endless}}
    assert after(index_of(schema), "").forced_bytes() == b"null"


@pytest.mark.skipif(not DATA.exists(), reason="needs ../shared/data")
def test_user_reports():
    lines = (DATA / "user-reports.jsonl").read_text(encoding="utf-8").splitlines()
    assert len(lines) == 27
    for case in map(json.loads, lines):
        source = fg.JsonSchema(case["schema"]) if "schema" in case else fg.Regex(case["regex"])
        index = fg.compile(source, VOCABULARY, cache=None)
        assert taken(index, case["accept"] + case["reject"]) == case["accept"], case["name"]


def suite():
    """Return the registry of the JSON Schema Test Suite, and its groups that count."""
    drafts = {f"draft{n}": f"http://json-schema.org/draft-0{n}/schema#" for n in (4, 7)}
    registry, groups = {}, []
    with tarfile.open(DATA / "json-schema-test-suite.tar.xz") as archive:
        for member in archive:
            path = Path(member.name)
            if path.suffix != ".json":
                continue
            content = json.load(archive.extractfile(member))
            if "remotes" in path.parts:
                registry["http://localhost:1234/" + member.name.split("remotes/")[1]] = content
            elif "optional" not in path.parts and path.stem not in ("format", "vocabulary"):
                for group in content:
                    if path.parent.name in drafts and isinstance(group["schema"], dict):
                        group["schema"].setdefault("$schema", drafts[path.parent.name])
                    groups.append(group)
    return registry, groups


@pytest.mark.skipif(not DATA.exists(), reason="needs ../shared/data")
@pytest.mark.filterwarnings("ignore::fsm_guide.errors.FsmGuideWarning")
def test_the_json_schema_test_suite():
    registry, groups = suite()
    refused = set()
    for group in groups:
        schema, name = group["schema"], group["description"]
        for test in group["tests"]:
            assert (not first_error(schema, test["data"], registry=registry)) == test["valid"], name
        try:
            index = index_of(schema, key_order="any", registry=registry)
        except fg.UnsatisfiableError:
            assert not any(test["valid"] for test in group["tests"]), name
        except (fg.UnsupportedError, fg.LimitError):
            refused.add(name)
        else:
            for test in group["tests"]:
                values = [test["data"], respelt(test["data"])][: 1 + test["valid"]]
                texts = [json.dumps(value, ensure_ascii=False) for value in values]
                assert bool(taken(index, texts)) == test["valid"], (name, test["description"])
    assert len(groups) > 700
    assert refused == {"float division = inf"}
