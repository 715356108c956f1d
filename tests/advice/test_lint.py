"""`check_schema` and `fsm-guide check`."""

import enum
import json
import re
from pathlib import Path

import pydantic
import pytest
import yaml
from pydantic import BaseModel, Field
from schema_cases import DRAFT_4, DRAFT_7, INT, STR, closed
from typer.testing import CliRunner

import fsm_guide as fg
from fsm_guide.advice.lint import RULES
from fsm_guide.cli.app import app

ROOT = Path(__file__).parents[2]
SHORT = {**STR, "maxLength": 9}
FORCED = {"enum": ["high", "low"]}
CODE = {**STR, "pattern": "^[A-Z]{3}$"}


def found(schema, **options):
    return [(finding.pointer, finding.rule) for finding in fg.check_schema(schema, **options)]


def listing(items, **more):
    return {"type": "array", "items": items, "maxItems": 3, **more}


@pytest.mark.parametrize(
    "field",
    [
        *({"enum": ["a", "b", way]} for way in ("UNKNOWN", "Other", "not_applicable", None)),
        *({"enum": ["a", "b", way]} for way in ("NotApplicable", "N/A", "Not Applicable")),
        {"anyOf": [FORCED, {"type": "null"}]},
        {"anyOf": [FORCED, SHORT]},
        {"const": "tag"},
        {"type": "boolean"},
        {**STR, "format": "date"},
        {**CODE, "type": ["string", "null"]},
        {"allOf": [STR, {"maxLength": 5}]},
        {"type": "array", "prefixItems": [INT], "items": False},
        {"type": "array", "items": {"enum": [1, 2, None]}, "uniqueItems": True},
        {"oneOf": [closed(kind={"const": "a"}), closed(kind={"enum": ["b"]})]},
        {"type": "object", "properties": {"code": CODE, "minLenght": INT}, "x-typ": 1},
        closed(id=INT, reasoning=SHORT, answer=SHORT),
        closed(title=SHORT, vegan={"type": "boolean"}, steps=listing(SHORT)),
        closed(order=INT, reason=SHORT),
        listing({"$ref": "#"}),
    ],
)
def test_a_good_schema_gives_no_finding(field):
    assert found(closed(f=field)) == []


@pytest.mark.parametrize(
    ("field", "below", "rule"),
    [
        (FORCED, "", "no-way-out"),
        ({"enum": ["mother", "brother", "NA"]}, "", "no-way-out"),
        ({"oneOf": [{"const": 1}, {"const": 2}]}, "", "no-way-out"),
        ({**STR, "enum": ["a", "b", None]}, "", "no-way-out"),
        (listing(FORCED), "/items", "no-way-out"),
        (STR, "", "unbounded-string"),
        ({"anyOf": [STR, {"type": "null"}]}, "", "unbounded-string"),
        (
            {"type": "object", "additionalProperties": STR},
            "/additionalProperties",
            "unbounded-string",
        ),
        ({"type": "array", "items": INT}, "", "unbounded-array"),
        (
            closed(finalAnswer=INT, steps=listing(SHORT)),
            "/properties/finalAnswer",
            "answer-before-reasoning",
        ),
        (closed(ok={"type": "boolean"}, reason=SHORT), "/properties/ok", "answer-before-reasoning"),
        (closed(city=SHORT, chain_of_thought=SHORT), "/properties/city", "answer-before-reasoning"),
        (CODE, "", "forced-pattern"),
        ({}, "", "missing-type"),
        ({**SHORT, "min_length": 1}, "/min_length", "misspelt-keyword"),
        ({**INT, "emun": [1]}, "/emun", "misspelt-keyword"),
        ({**SHORT, "format": "datetime"}, "/format", "misspelt-keyword"),
        (listing(INT, minLength=1), "/minLength", "ignored-keyword"),
        ({**INT, "enum": [1], "nullable": True}, "/nullable", "ignored-keyword"),
        ({"anyOf": [INT], "nullable": True}, "/nullable", "ignored-keyword"),
        ({"type": "int"}, "/type", "sloppy-keyword"),
        (
            closed(reasoning=SHORT, answer=INT) | {"required": ["answer"]},
            "/properties/answer",
            "answer-before-reasoning",
        ),
        ({**INT, "then": {}}, "/then", "ignored-keyword"),
        ({**SHORT, "type": ["string", "null"], "pattern": r"(a)\1"}, "/pattern", "deferred"),
        ({"enum": ["\ud800", None]}, "", "narrowed"),
        ({**INT, "minimum": 2, "maximum": 1}, "", "does-not-compile"),
    ],
)
def test_each_fault_has_one_finding(field, below, rule):
    (finding,) = fg.check_schema(closed(f=field))
    assert (finding.pointer, finding.rule) == ("/properties/f" + below, rule)
    assert finding.fix in str(finding) and finding.fix != finding.message


def test_the_options_count():
    schema = closed(reasoning=SHORT, answer=INT)
    assert found(fg.JsonSchema(schema, key_order="any")) == [
        ("/properties/answer", "answer-before-reasoning")
    ]
    assert found(fg.JsonSchema(schema | {"required": []}, key_order="declared")) == []
    nested = fg.JsonSchema(
        {"type": "object", "properties": {"a": {"type": "object"}}}, extra_keys="nested"
    )
    assert found(nested, enable=["open-object"]) == [("/properties/a", "open-object")]


def test_keywords_that_the_draft_hides():
    schema = {
        "$schema": DRAFT_7,
        "$ref": "#/definitions/n",
        "maximum": 1,
        "definitions": {"n": INT},
    }
    assert found(schema) == [("/maximum", "ignored-keyword")]
    assert found({"$schema": DRAFT_4, **INT, "const": 1}) == [("/const", "ignored-keyword")]


def test_references_are_followed_and_each_field_is_judged_where_it_is_used():
    level = {"$ref": "#/$defs/level"}
    schema = closed(a=level, b={"anyOf": [level, {"type": "null"}]}, c={"$ref": "#/$defs/c"}, d=STR)
    schema["$defs"] = {"level": FORCED, "c": closed(text=STR, again=listing({"$ref": "#/$defs/c"}))}
    assert found(schema) == [
        ("/properties/a", "no-way-out"),
        ("/$defs/c/properties/text", "unbounded-string"),
        ("/properties/d", "unbounded-string"),
    ]


def test_a_condition_does_not_split_an_enum():
    schema = closed(kind={"enum": ["a", "b", "c", "other"]}, n=INT)
    schema |= {"if": {"properties": {"kind": {"enum": ["a", "b"]}}}, "then": {"required": ["n"]}}
    assert found(schema) == []


class Level(enum.Enum):
    HIGH = "high"
    LOW = "low"


class Ticket(BaseModel):
    level: Level
    waived: Level = Field(json_schema_extra={"x-lint-ignore": ["no-way-out"]})
    optional: Level | None


def test_python_types_and_json_text():
    assert found(Ticket) == [("/properties/level", "no-way-out")]
    assert found(json.dumps(STR)) == [("", "unbounded-string")]


def test_rules_are_switched_and_waived():
    schema = {"type": "object", "properties": {"a": STR, "b": {**STR, "minlength": 1}}}
    assert found(schema, ignore=["unbounded-string:/properties/a", "misspelt-keyword"]) == [
        ("/properties/b", "unbounded-string")
    ]
    quiet = ["unbounded-string", "misspelt-keyword:/properties/b"]
    assert found(schema, ignore=quiet, enable=["open-object"]) == [("", "open-object")]
    assert found(fg.JsonSchema(schema, extra_keys=False), ignore=quiet, enable="open-object") == []


def test_bad_input():
    for options in ({"ignore": ["nope"]}, {"enable": 3}, {"ignore": ["deferred:name"]}):
        with pytest.raises(fg.UsageError):
            fg.check_schema(INT, **options)
    with pytest.raises(fg.UsageError, match="is no rule"):
        fg.check_schema({"x-lint-ignore": ["nope"]})
    with pytest.raises(fg.ConstraintError, match="#/type"):
        fg.check_schema({"type": "txet"})


def test_the_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("good.json").write_text(json.dumps(closed(a=SHORT)))
    Path("bad.yaml").write_text(yaml.safe_dump(closed(**{"[b]\x1b": STR})))
    Path("broken.json").write_text("{")

    def check(line):
        return CliRunner().invoke(app, ["check", *line.split()])

    assert (check("good.json").exit_code, check("good.json").output) == (0, "")
    result = check("good.json bad.yaml")
    assert result.exit_code == 1
    assert result.stdout.startswith("bad.yaml#/properties/[b]\\x1b: nothing ends")
    assert check("bad.yaml --ignore unbounded-string").exit_code == 0
    assert check("good.json --ignore nope").exit_code == 2
    result = check("broken.json absent.json bad.yaml --json")
    assert result.exit_code == 2
    assert "broken.json" in result.stderr and "absent.json" in result.stderr
    (row,) = json.loads(result.stdout)
    assert list(row) == ["file", "pointer", "rule", "message", "fix"]


def test_the_hook_picks_schema_files_and_the_manual_lists_every_rule():
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    names = ["schema.json", "a/ticket.schema.yaml", "schemas/a.json", "package.json"]
    assert [name for name in names if re.search(hook["files"], name)] == names[:3]
    manual = (ROOT / "docs" / "lint.md").read_text(encoding="utf-8")
    assert re.findall(r"^\| `([a-z-]+)` \|", manual, re.MULTILINE) == list(RULES)


@pytest.mark.parametrize("name", ["UUID4", "HttpUrl", "NaiveDatetime", "IPvAnyAddress"])
def test_what_pydantic_generates_is_not_blamed_on_the_author(name):
    model = pydantic.create_model("Model", field=(getattr(pydantic, name), ...))
    assert fg.check_schema(model) == []
