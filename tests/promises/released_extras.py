"""What the first samples left out. None of this may be edited.

Each release wrote tests/samples/vN-extras.bundle and vN.log by running `write(N)`, and the second
wrote v2-gaps.index with `write_gaps`.
"""

import json
from pathlib import Path
from typing import Annotated

import forgery
import pydantic

import fsm_guide as fg
from fsm_guide.results.result import Observation

SAMPLES = Path(__file__).parent.parent / "samples"
PAIR = {"type": "object", "properties": {"a": {"const": 1}, "b": {"const": 2}}}
TOOL = {"name": "f", "parameters": PAIR}
QUOTE = {"type": "string", "x-substring-of": "北京大学 is ab"}
DEEP = "(" * 140 + "a" + ")" * 140  # Over the default of max_depth.


def tag_of(node):
    return {"type": "structural_tag", "format": node}


def of_version_1():
    """Those that lean on a default, or on something that a later release reads otherwise."""
    integers = {"type": "array", "items": {"type": "integer"}, "uniqueItems": True}
    return {
        "schema": fg.JsonSchema(PAIR),
        "tools": fg.ToolCalls([TOOL], tool_choice="required", format="json"),
        "tag": fg.StructuralTag(tag_of({"type": "json_schema", "json_schema": PAIR})),
        "tools in reasoning": fg.Reasoning(
            fg.ToolCalls([TOOL], tool_choice="required", format="json"), begin="[", end="]"
        ),
        "tag as an answer": fg.ToolCalls(
            [TOOL], answer=fg.StructuralTag(tag_of({"type": "json_schema", "json_schema": PAIR}))
        ),
        "misspelt": fg.JsonSchema({"type": "string", "maxlength": 2}),
        "misspelt and negated": fg.JsonSchema({"not": {"type": "string", "maxlength": 2}}),
        "misspelt and impossible": fg.JsonSchema({"const": "abc", "max_length": 2}),
        "misspelt and malformed": fg.JsonSchema({"type": "string", "maxlength": "long"}),
        "misspelt in a tool": fg.ToolCalls(
            [{"name": "f", "parameters": {"properties": {"a": {"not": {"const": 1, "Enum": []}}}}}]
        ),
        "own defs": fg.JsonSchema({"$ref": "#/defs/a", "defs": {"a": {"const": 1}}}),
        "deferred": fg.JsonSchema(integers, defer=True),
        "raised limits": fg.Regex(DEEP),
    }


def only_of_version_1():
    """Those that the second release refused."""
    return {
        "unknown field": fg.ToolCalls([{"name": "f", "args": PAIR}], tool_choice="required"),
        "two schemas": fg.ToolCalls([TOOL | {"inputSchema": {}}], tool_choice="required"),
    }


def of_version_2():
    quote = Annotated[str, fg.Substring(QUOTE["x-substring-of"])]
    words = {"type": "array", "items": {"type": "string"}, "uniqueItems": True}
    styled = {"name": "f", "parameters": {"properties": {"a": words}}}
    closed = {"type": "object", "propertyNames": {"enum": ["a", "b"]}, "minProperties": 1}
    text = {"type": "any_text", "max_tokens": 2}
    return {
        "substring": fg.Substring(QUOTE["x-substring-of"]),
        "quote": fg.JsonSchema(QUOTE),
        "quote in a type": fg.JsonSchema(pydantic.create_model("Quote", a=(quote, ...))),
        "quote in a registry": fg.JsonSchema({"$ref": "urn:q"}, registry={"urn:q": QUOTE}),
        "quote in a tool": fg.ToolCalls(
            [{"name": "f", "parameters": {"properties": {"a": QUOTE}}}],
            tool_choice="required",
            format="json",
        ),
        "quote in a tag": fg.StructuralTag(
            tag_of({"type": "json_schema", "json_schema": json.dumps(QUOTE)})
        ),
        "quote as data": fg.JsonSchema({"const": QUOTE}),
        "closed tools": fg.ToolCalls([TOOL], extra_keys=False, key_order="any", whitespace=2),
        "styled": fg.ToolCalls([styled], tool_choice="required", format="gemma_4"),
        "listed keys": fg.JsonSchema(closed),
        "capped text": fg.StructuralTag(
            tag_of({"type": "tag", "begin": "<", "content": text, "end": ">"})
        ),
        "banned token": fg.StructuralTag(
            tag_of({"type": "exclude_token", "exclude_tokens": ["ab"]})
        ),
        "indented": fg.Grammar(
            'start: "a:" _NL _INDENT "b" _NL _DEDENT\n_NL: /(\\n *)+/\n%declare _INDENT _DEDENT',
            indent=2,
        ),
    }


def write_log(path):
    """Log a complete result, one that was cut off, and one without its values."""
    vocabulary = fg.Vocabulary([*(bytes([byte]) for byte in range(256)), None], [256])
    index = fg.compile(fg.JsonSchema(PAIR), vocabulary, cache=None)
    for n_tokens, values in ((None, True), (6, True), (None, False)):
        guide, token_ids = index.guide(), [*b'{"a":1,"b":2}', 256][:n_tokens]
        for token_id in token_ids:
            guide.advance(token_id)
        seen = [Observation(0.25 if each == ord("2") else 1.0, ord("3")) for each in token_ids]
        fg.ResultLog(path, values=values, name="pair").write(fg.Result(guide, seen))


def vocabulary_with_gaps():
    """It lacks "]", so a call that would need one becomes the action NEVER."""
    return fg.Vocabulary([None, *(bytes([byte]) for byte in range(256) if byte != 93)], [0])


def write_gaps(version):
    schema = fg.JsonSchema({"type": ["array", "null"], "items": {"type": "string"}})
    fg.compile(schema, vocabulary_with_gaps(), cache=None).save(SAMPLES / f"v{version}-gaps.index")


def write(version):
    made = of_version_1() | (only_of_version_1() if version == 1 else of_version_2())
    options = {"cache": None, "limits": fg.Limits(max_depth=200, max_seconds=600), "workers": 1}
    path = SAMPLES / f"v{version}-extras.bundle"
    bundle = fg.compile_many(made, forgery.vocabulary(), output=path, **options)
    assert not bundle.refused, dict(bundle.refused)
    bundle["raised limits"].save(SAMPLES / f"v{version}-extras.index")
    write_log(SAMPLES / f"v{version}.log")
