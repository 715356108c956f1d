"""`fsm-guide compile` over many inputs."""

import concurrent.futures
import json
import sys
from pathlib import Path

import pytest
import tokenizer_files
import yaml
from naive import accepts
from typer.testing import CliRunner

import fsm_guide as fg
from fsm_guide.cli.app import app
from fsm_guide.workers import batches, tasks

FLAG = {"type": "boolean"}
API = {
    "openapi": "3.0.3",
    "paths": {
        "/pets": {
            "post": {
                "operationId": "addPets",
                "requestBody": {
                    "content": {
                        "application/json": {
                            "schema": {
                                "type": "array",
                                "items": {"$ref": "#/components/schemas/Pet"},
                            }
                        }
                    }
                },
                "responses": {"204": {"description": "Done"}},
            }
        }
    },
    "components": {
        "schemas": {
            "Pet": {
                "type": "object",
                "properties": {
                    "age": {"$ref": "#/components/schemas/Age"},
                    "mother": {"$ref": "#/components/schemas/Pet"},
                },
                "required": ["age"],
            },
            "Age": {"type": "integer", "minimum": 0, "exclusiveMinimum": True, "nullable": True},
            "Unrelated": FLAG,
        }
    },
}


def write(name, contents):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(contents if isinstance(contents, str) else json.dumps(contents))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tokenizer_files.byte_level().save("toy.tok.json")
    write("in/a.json", FLAG)
    write("in/deep/b.v2.yaml", "enum: [no, 1]")
    write("in/c.regex", "[0-9]+\r\n")
    write("in/d.lark", 'start: "x"+')
    write("in/README.md", "not an input")
    write("in/._a.json", "\0")


@pytest.fixture(autouse=True)
def on_a_thread(monkeypatch):
    """Worker processes have tests of their own, and take seconds to start."""

    class OnAThread(concurrent.futures.ThreadPoolExecutor):
        def __init__(self, setting, _max_workers):
            super().__init__(1)
            self.setting, self.close = setting, self.shutdown

        def submit(self, sources):
            return super().submit(tasks.compile_batch, sources, self.setting)

    monkeypatch.setattr(batches, "Pool", OnAThread)


def invoke(line, status=0):
    run = CliRunner().invoke(app, f"compile -t toy.tok.json --no-cache {line}".split())
    assert run.exit_code == status and not isinstance(run.exception, Exception), run.output
    return run


def bundle_of(inputs, status=0):
    invoke(f"{inputs} -o out.bundle", status)
    return fg.Bundle("out.bundle", fg.Vocabulary.from_pretrained("toy.tok.json"))


@pytest.mark.parametrize(
    ("inputs", "names"),
    [
        ("in", ["a", "c", "d", "deep/b.v2"]),
        ("./in/ in/a.json", ["a", "c", "d", "deep/b.v2"]),
        ("in/*", ["a", "c", "d", "deep/b.v2"]),
        ("in/**/*.yaml", ["deep/b.v2"]),
        ("in/a.json in/deep/b.v2.yaml", ["a", "b.v2"]),
        ("in/a.json", ["a"]),
    ],
)
def test_names_come_from_paths(inputs, names):
    assert list(bundle_of(inputs)) == names


def test_each_kind_of_file():
    bundle = bundle_of("in --whitespace compact")
    assert bundle["a"].constraint == fg.JsonSchema(FLAG, whitespace="compact")
    texts = {"a": "true", "c": "12", "d": "xx", "deep/b.v2": '"no"'}
    assert all(accepts(bundle[name], text) for name, text in texts.items())


def test_json_lines():
    tool = {"type": "function", "function": {"name": "look", "parameters": FLAG}}
    records = [FLAG, {"name": "x", "schema": FLAG}, tool, {"id": 7, "regex": "a"}]
    write("many.jsonl", "\r\n".join([*map(json.dumps, records), "# A comment.", "{broken", "[]"]))
    bundle = bundle_of("many.jsonl", 1)
    assert {name: index.constraint for name, index in bundle.items()} == {
        **dict.fromkeys(["many/1", "x", "look"], fg.JsonSchema(FLAG)),
        "7": fg.Regex("a"),
    }
    assert list(bundle.refused) == ["many/6", "many/7"]
    assert bundle.refused["many/6"].startswith("many.jsonl, line 6: ")


@pytest.mark.parametrize("name", ["tools.json", "tools.jsonl"])
def test_a_list_of_tools(name):
    tools = [{"type": "function", "function": {"name": n, "parameters": FLAG}} for n in "xy"]
    Path(name).write_bytes(json.dumps(tools, indent=2).encode("utf-16"))
    assert {n: index.constraint for n, index in bundle_of(name).items()} == dict.fromkeys(
        "xy", fg.JsonSchema(FLAG)
    )


@pytest.mark.parametrize("name", ["api.json", "api.yaml"])
def test_openapi(name):
    write(name, API if name == "api.json" else yaml.safe_dump(API, sort_keys=False))
    bundle = bundle_of(name)
    assert list(bundle) == ["Age", "Pet", "Unrelated", "addPets.request"]
    assert accepts(bundle["addPets.request"], '[{"age": 1, "mother": {"age": null}}]')
    assert not accepts(bundle["Pet"], '{"age": 1, "mother": {"age": 0}}')
    write(name, Path(name).read_text().replace("boolean", "string"))
    assert "(1 compiled, 0 cached, 3 unchanged)" in invoke(f"{name} -o out.bundle").stdout


def test_swagger_in_a_folder():
    definitions = {"A": {"items": {"$ref": "#/definitions/B"}}, "B": FLAG}
    write("in/old.json", {"swagger": "2.0", "definitions": definitions})
    index = bundle_of("in")["old/A"]
    assert accepts(index, "[true]") and not accepts(index, "[1]")


def test_python_objects(monkeypatch):
    monkeypatch.delitem(sys.modules, "shop_models", raising=False)
    source = "import pydantic, fsm_guide\nclass Item(pydantic.BaseModel):\n    n: int\n"
    write("shop_models.py", source + "CODE = fsm_guide.Regex('a')")
    bundle = bundle_of("shop_models:Item shop_models:CODE")
    assert list(bundle) == ["CODE", "Item"]
    assert bundle.find(fg.JsonSchema(sys.modules["shop_models"].Item))


def test_a_bundle_for_servers_that_keep_the_leading_space(mistral_data):
    model = mistral_data / "tokenizer.model.v1"
    line = ["compile", "in/c.regex", "-o", "a.bundle", "--keep-leading-space", "-t", str(model)]
    assert CliRunner().invoke(app, line).exit_code == 0
    vocabulary = fg.Vocabulary.from_pretrained(model, strips_leading_space=False)
    index = fg.Bundle("a.bundle", vocabulary)["c"]
    assert accepts(index, "12") and not accepts(index, " 12")


def test_bad_schemas_are_listed_and_the_rest_is_written():
    write("in/broken.json", "{\n'a': 1}")
    write("in/typo.json", {"minLength": "one"})
    run = invoke("in -o out.bundle", 1)
    assert "refused: broken: in/broken.json, line 2" in run.stderr
    assert "refused: typo: #/minLength" in run.stderr
    assert "indexes  4 (4 compiled" in run.stdout and "refused  2" in run.stdout
    assert "indexes  4 (0 compiled" in invoke("in -o out.bundle", 1).stdout
    assert "refused: typo: #/minLength" in invoke("in -o out.bundle --check", 1).stderr


@pytest.mark.parametrize("contents", ["{'unreadable", '{"type": "strng"}', "\0"])
def test_a_failed_build_leaves_the_old_bundle_unless_asked(contents):
    invoke("in -o out.bundle")
    before = Path("out.bundle").read_bytes()
    write("in/a.json", contents)
    assert "out.bundle is left as it was" in invoke("in -o out.bundle", 1).stderr
    invoke("in/a.json -o out.bundle", 1)
    assert Path("out.bundle").read_bytes() == before
    assert list(bundle_of("in --partial", 1).refused) == ["a"]


def test_a_reference_to_another_input():
    write("s/a.json", {"type": "array", "items": {"$ref": "lib/b.yaml#/$defs/b"}})
    write("s/lib/b.yaml", "$defs: {b: {anyOf: [{$ref: c%20d.json}, {$ref: ../a.json}]}}")
    write("s/lib/c d.json", {"$id": "https://example.com/seven", "const": 7})
    write("s/by_id.json", {"$id": "https://example.com/x", "items": {"$ref": "seven"}})
    own = {"$ref": "a.json", "$defs": {"a": {"$id": "a.json", "const": 1}}}
    write("s/own.json", own)
    bundle = bundle_of("s")
    assert accepts(bundle["a"], "[7, [7]]") and not accepts(bundle["a"], "[8]")
    assert accepts(bundle["by_id"], "[7]") and not accepts(bundle["by_id"], "[8]")
    assert bundle["own"].constraint == fg.JsonSchema(own)
    assert "Give its file too" in invoke("s/a.json", 1).stderr


def test_two_files_behind_one_reference_are_refused():
    write("s/in/a.json", {"anyOf": [{"$ref": "b.json"}, {"$ref": "../c.json"}]})
    write("s/c.json", {"$ref": "b.json"})
    write("s/in/b.json", {"const": 1})
    write("s/b.json", {"const": 2})
    assert "stands for both" in bundle_of("s", 1).refused["in/a"]


@pytest.mark.parametrize("shape", ["list", "request", "lines"])
def test_a_file_of_tools_as_tool_calls(shape):
    schema = {"type": "object", "properties": {"on": FLAG}}
    tools = [{"type": "function", "function": {"name": n, "parameters": schema}} for n in "xy"]
    name = "tools.jsonl" if shape == "lines" else "tools.json"
    lines = "\n".join(map(json.dumps, tools))
    write(name, {"list": tools, "request": {"tools": tools}, "lines": lines}[shape])
    assert list(bundle_of(name)) == ["x", "y"]
    bundle = bundle_of(f"{name} in/a.json --tool-format llama3 --no-extra-keys")
    assert bundle["tools"].constraint == fg.ToolCalls(tools, format="llama3", extra_keys=False)
    assert bundle["a"].constraint == fg.JsonSchema(FLAG, extra_keys=False)


@pytest.mark.parametrize(
    ("schema", "options", "message"),
    [
        ({"type": "string", "maxLength": 5}, {"whitespace": 2}, 'whitespace is 2 here and "flex'),
        (
            {"maxLength": 6, "type": "string", "title": "A"},
            {},
            "schema at #/maxLength is 6 here and 5 there",
        ),
        ({"type": "string"}, {}, "schema at #/maxLength is absent here and 5 there"),
    ],
)
def test_a_miss_says_what_differs_from_the_nearest_entry(schema, options, message):
    write("in/short.json", {"type": "string", "maxLength": 5})
    bundle, constraint = bundle_of("in"), fg.JsonSchema(schema, **options)
    with pytest.raises(fg.ConstraintError, match=f"nearest entry is 'short': {message}"):
        fg.compile(constraint, bundle.vocabulary, bundle=bundle, bundle_only=True)


def test_check_tells_what_is_out_of_date():
    check = "in -o out.bundle --check"
    assert invoke(check, 1).stdout == "it does not exist\n"
    invoke("in -o out.bundle")
    before = Path("out.bundle").read_bytes()
    write("in/a.json", '{ "type" : "boolean", } // Only the spelling has changed.')
    assert invoke(check).stdout == "out.bundle is up to date.\n"
    assert "another vocabulary" in invoke(f"{check} --eos 1", 1).stdout
    assert "other limits" in invoke(f"{check} --limit max_depth=9", 1).stdout
    assert "a is changed" in invoke(f"{check} --key-order any", 1).stdout
    Path("in/c.regex").rename("in/e.regex")
    assert invoke(check, 1).stdout == "c is gone\ne is new\n"
    assert Path("out.bundle").read_bytes() == before
    Path("damaged.bundle").write_bytes(before[:-100] + b"\xfe" + before[-99:])
    assert "is damaged" in invoke("in -o damaged.bundle --check", 1).stderr


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("in absent.json", 1, "Cannot read absent.json"),
        ("in/*.xml", 1, "holds no file"),
        ("in other/a.yaml", 1, "would both be named 'a'"),
        ("no_such_module:Model", 1, "cannot import"),
        ("in --whitespace wide", 1, "whitespace"),
        ("in/c.regex --no-extra-keys", 2, "no input is one"),
        ("in --tool-format hermes", 2, "no input holds tools"),
        ("--regex a", 2, "a bundle is made of files"),
        ("in --workers 2 --scheduler 127.0.0.1:1", 2, "not both"),
        ("in --partial --check", 2, "does not go with"),
        ("in -o in/a.json", 2, "would overwrite"),
        ("in -o in/README.md", 1, "not a bundle"),
    ],
)
def test_a_slip_writes_nothing(arguments, status, message):
    write("other/a.yaml", "type: string")
    assert message in invoke(f"-o out.bundle {arguments}", status).stderr
    assert not Path("out.bundle").exists()


@pytest.mark.parametrize(
    "line",
    [
        "inspect odd",
        "inspect odd --name absent",
        "inspect odd.bundle",
        "inspect odd.bundle --name ODD",
        "inspect odd/ODD.json --name ODD --text ODD",
        "inspect --choice ODD",
        "inspect ODD.json",
        "inspect in/a.json ODD",
        "inspect --ODD",
        "check odd",
        "compile odd -t toy.tok.json --no-cache",
        "compile in -t toy.tok.json -o odd.bundle --check",
        "compile in -t ODD/",
        "cache --cache ODD",
        "report ODD",
        "ODD",
        "--ODD",
    ],
)
def test_no_command_prints_a_control_character_of_the_users(line):
    odd = "a\x1b[2J\x07\x9b\u202e"
    write(f"odd/{odd}.json", {"properties": {odd: {"type": "string"}}})
    write(f"odd/{odd}2.json", {"type": odd})
    invoke("odd -o odd.bundle", 1)
    run = CliRunner().invoke(app, [word.replace("ODD", odd) for word in line.split()], color=True)
    assert not isinstance(run.exception, Exception)
    assert "[2J" in run.output and not set(run.output) & set("\x1b\x07\x9b\u202e")
