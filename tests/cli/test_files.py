"""Schema, regex and grammar files as people save them."""

import io
import json

import pytest
import yaml

from fsm_guide.cli import files
from fsm_guide.cli.files.schemas import read_document, schema_in
from fsm_guide.errors import ConstraintError, FsmGuideWarning, LimitError
from fsm_guide.limits import Limits

SCHEMA = {
    "type": "object",
    "properties": {"z": {"enum": ["no", "grün", "😀", "// /* ,}"]}, "a": {"maximum": 9.5}},
    "required": ["z", "a"],
}
AS_JSON = json.dumps(SCHEMA, indent=2, ensure_ascii=False)
AS_YAML = yaml.safe_dump(SCHEMA, sort_keys=False, allow_unicode=True)


def read_schema(path, limits=None):
    return schema_in(read_document(path, limits), path)


@pytest.fixture
def save(tmp_path):
    def write(name, content):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_encodings_and_line_ends_change_nothing(save, encoding, line_end):
    def saved(name, text):
        return save(name, (text + "\n").replace("\n", line_end).encode(encoding))

    for name, text in [("s.json", AS_JSON), ("s.yaml", AS_YAML), ("j", AS_JSON), ("y", AS_YAML)]:
        assert json.dumps(read_schema(saved(name, text))) == json.dumps(SCHEMA)
    assert files.read_regex(saved("r", " é+\\d\n \t")) == " é+\\d"
    assert files.read_grammar(saved("g", 'start: b\nb: "é"\n')) == 'start: b\nb: "é"\n'


RESPONSE_FORMAT = {"type": "json_schema", "json_schema": {"name": "n", "schema": SCHEMA}}
TOOL = {"type": "function", "function": {"name": "n", "description": "d", "parameters": SCHEMA}}


@pytest.mark.parametrize(
    "wrapped",
    [
        RESPONSE_FORMAT,
        RESPONSE_FORMAT["json_schema"],
        {"model": "m", "response_format": RESPONSE_FORMAT},
        {"text": {"format": {"type": "json_schema", "name": "n", "schema": SCHEMA}}},
        TOOL,
        TOOL["function"],
        [TOOL],
        {"model": "m", "tools": [TOOL]},
        {"name": "n", "input_schema": SCHEMA},
    ],
)
def test_wrappers_are_removed(save, wrapped):
    assert read_schema(save("s.json", json.dumps(wrapped))) == SCHEMA


def test_a_schema_with_a_key_like_a_wrappers_is_left_alone(save):
    schema = {"type": "string", "parameters": {"type": "integer"}}
    assert read_schema(save("s.json", json.dumps(schema))) == schema


def test_comments_and_trailing_commas(save):
    text = '// why\n{"enum": ["a // b", /* "c", */ "\\",]",], // end\n}'
    assert read_schema(save("s.json", text)) == {"enum": ["a // b", '",]']}


@pytest.mark.parametrize(
    ("text", "schema"),
    [
        ("enum: [no, on, 12:30, 2024-01-01]", {"enum": ["no", "on", "12:30", "2024-01-01"]}),
        ("enum: [1, 1e3, true, null, '1']", {"enum": [1, 1000.0, True, None, "1"]}),
        ("type: [string, null]", {"type": ["string", "null"]}),
        ("additionalProperties: no", {"additionalProperties": False}),
        ("required: [200, no, null, true]", {"required": ["200", "no", "null", "true"]}),
        ("required: true\ntype: string", {"required": True, "type": "string"}),
        ("properties: {200: true, type: false}", {"properties": {"200": True, "type": False}}),
        ("const: {type: null}", {"const": {"type": None}}),
        (
            "not: &a {type: string}\nitems: {<<: *a, maxLength: 1}",
            {"not": {"type": "string"}, "items": {"type": "string", "maxLength": 1}},
        ),
    ],
)
def test_yaml_is_read_as_meant(save, text, schema):
    assert json.dumps(read_schema(save("s.yaml", text))) == json.dumps(schema)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("s.json", " \n", "empty"),
        ("s.json", '{"type": "null",\n"type": "string"}', "line 2: the key 'type' is repeated"),
        ("s.json", "{\n'type': 1}", "line 2: .*double quotes"),
        ("s.json", '{\n\n"const": True}', "line 3: .*lower case"),
        ("s.json", '{"pattern": "\\d"}', "backslash"),
        ("s.json", '{\n"maximum": 1e999}', "line 2: 1e999 is not a number"),
        ("s.json", '{"enum": [,]}', "line 1"),
        ("s.json", '```json\n{"type": "null"}\n```', "fence"),
        ("s.json", '{\n"const": "é"}'.encode("cp1252"), "line 2: .*Save the file as UTF-8"),
        ("s.json", "[1]", "a schema is an object"),
        ("s.json", json.dumps([TOOL, TOOL]), "2 tools"),
        ("s.yaml", "type: a\ntype: b", "line 2: the key 'type' is repeated"),
        ("s.yaml", "items:\n\ttype: string", "line 2: .*not tabs"),
        ("s.yaml", "title:\u00a0x\ntype: string", "no-break space"),
        ("s.yaml", "enum: [01234]", "ambiguous"),
        ("s.yaml", "type: string\nenum:\n- latest\n- 1.0", "line 4: .*Quote it"),
        ("s.yaml", "const: !!python/name:os.getcwd", "no meaning in JSON"),
        ("s.yaml", "# nothing", "only comments"),
    ],
)
def test_a_fault_is_named_with_its_line(save, name, content, message):
    with pytest.raises(ConstraintError, match=f"{name}.*{message}"):
        read_schema(save(name, content))


def test_likely_slips_get_a_warning(save):
    with pytest.warns(FsmGuideWarning, match="Is it a schema"):
        assert read_schema(save("s.json", '{"name": "Bob"}')) == {"name": "Bob"}
    with pytest.warns(FsmGuideWarning, match="ends in a space"):
        assert files.read_regex(save("r", "a+ \n")) == "a+ "


def test_limits(save):
    aliases = "a0: &a0 [x, x]\n" + "".join(
        f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(40)
    )
    for path in (save("big.json", " " * 5000 + "{}"), save("aliases.yaml", aliases)):
        with pytest.raises(LimitError, match="max_input_bytes"):
            read_schema(path, Limits(max_input_bytes=4000))
    for name, depth in (("deep.json", 1_000_000), ("deep.yaml", 50_000)):
        with pytest.raises(LimitError, match="nested too deeply"):
            read_schema(save(name, '{"not":\n' * depth + "{}" + "}" * depth))


@pytest.mark.parametrize("read", [read_schema, files.read_regex, files.read_grammar])
def test_missing_and_empty_files(save, tmp_path, read):
    for path in (tmp_path / "absent", tmp_path, save("empty", "\n")):
        with pytest.raises(ConstraintError, match=path.name):
            read(path)


def test_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(AS_JSON.encode("utf-16"))))
    assert read_schema("-") == SCHEMA
