"""`fsm-guide compile` and `fsm-guide generate`."""

import json
import re
import subprocess
import sys

import pytest
import tokenizer_files
from typer.testing import CliRunner

import fsm_guide as fg
from fsm_guide.cli.app import app
from fsm_guide.cli.reporting import with_flags

SCHEMA = {"type": "object", "properties": {"b": {"type": "boolean"}}, "required": ["b"]}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tokenizer_files.byte_level().save("toy.json")
    (tmp_path / "schema.json").write_text(json.dumps(SCHEMA))
    return tmp_path


def invoke(line, *more):
    return CliRunner().invoke(app, [*line.split(), *map(str, more)])


def test_compile_writes_an_index_and_a_second_process_finds_it_in_the_cache():
    line = "compile schema.json --tokenizer toy.json --output schema.index --cache c"
    first = invoke(line)
    assert first.exit_code == 0, first.output
    index = fg.Index.load("schema.index", fg.Vocabulary.from_pretrained("toy.json"))
    assert index.constraint == fg.JsonSchema(SCHEMA)
    assert re.fullmatch(
        f"states +{index.n_states}\nsize .*\ntime .* ms\ncache +miss\n", first.stdout
    )
    second = subprocess.check_output([sys.executable, "-m", "fsm_guide", *line.split()], text=True)
    assert re.search("cache +hit", second)


@pytest.mark.parametrize(
    ("arguments", "constraint"),
    [
        ("--regex a+", fg.Regex("a+")),
        ("--regex-file pattern", fg.Regex("é+")),
        ("--grammar grammar", fg.Grammar('start: "é"+\n')),
        ("schema.json --defer", fg.JsonSchema(SCHEMA, defer=True)),
        ("--choice a --choice b", fg.Choice(["a", "b"])),
        (
            "schema.json --whitespace 2 --key-order any --no-extra-keys",
            fg.JsonSchema(SCHEMA, whitespace=2, key_order="any", extra_keys=False),
        ),
    ],
)
def test_each_way_to_give_a_constraint(folder, arguments, constraint):
    (folder / "pattern").write_bytes("é+\r\n".encode("utf-16"))
    (folder / "grammar").write_bytes('start: "é"+\r\n'.encode("utf-16"))
    run = invoke(f"compile {arguments} -t toy.json -o out --no-cache")
    assert re.search("cache +off", run.output), run.output
    assert fg.Index.load("out", fg.Vocabulary.from_pretrained("toy.json")).constraint == constraint


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("", 2, "give a constraint"),
        ("schema.json --regex a", 2, "give one constraint"),
        ("--regex a --whitespace 2", 2, "only to a SCHEMA"),
        ("schema.json -o schema.json", 2, "would overwrite"),
        ("schema.json -o absent/out", 2, "not a folder"),
        ("schema.json --limit speed=9", 2, "max_states"),
        ("schema.json --limit max_states=2", 1, "--limit max_states=N"),
        ("schema.json --whitespace wide", 1, "whitespace"),
        ("absent.json", 1, "Cannot read absent.json"),
        ("bad.json", 1, "#/minLength"),
        ("--regex (a", 1, "error:"),
    ],
)
def test_bad_input_gets_one_message(folder, arguments, status, message):
    (folder / "bad.json").write_text('{"minLength": "one"}')
    run = invoke(f"compile -t toy.json {arguments}")
    assert (run.exit_code, run.stdout) == (status, "")
    assert message in run.stderr


@pytest.fixture
def inputs(folder, monkeypatch):
    """Each allows only `77`."""
    monkeypatch.delitem(sys.modules, "sevens", raising=False)
    (folder / "sevens.py").write_text("import typing\nSeven = typing.Literal[77]")
    (folder / "in").mkdir()
    (folder / "in/g.lark").write_text('start: "77"')
    (folder / "in/h.gbnf").write_text('root ::= "77"')
    (folder / "in/r.regex").write_text("7{2}")
    (folder / "in/s.yaml").write_text("$ref: t.json")
    (folder / "in/t.json").write_text('{"const": 77}')
    return ["in/g.lark", "in/h.gbnf", "in/r.regex", "in --name s", "sevens:Seven"]


def test_inspect_and_check_take_what_compile_does(inputs, folder):
    for each in inputs:
        assert invoke(f"inspect {each} --text 77").stdout == "accepted\n"
        assert invoke(f"inspect {each} --text 78").stdout.startswith("rejected")
    assert "holds g, h, r, s, t. Say which" in invoke("inspect in").stderr
    assert invoke("check in sevens:Seven").exit_code == 0
    (folder / "in/open.jsonl").write_text('{"name": "a", "schema": {"type": "string"}}')
    assert invoke("check in").stdout.startswith("in/open.jsonl, line 1#: nothing ends")
    (folder / "in/g.lark").write_text("start: absent")
    run = invoke("check in")
    assert (run.exit_code, "in/g.lark" in run.stdout) == (1, True)
    (folder / "in/g.lark").write_text("start: (")
    run = invoke("check in")
    assert (run.exit_code, "in/g.lark" in run.stderr) == (2, True)


def test_check_lints_each_tool(folder):
    schema = {"type": "object", "properties": {"q": {"type": "string"}}}
    (folder / "tools.json").write_text(
        json.dumps([{"name": n, "parameters": schema} for n in "xy"])
    )
    for line in ("check tools.json", "check tools.json --tool-format hermes"):
        assert "tools.json:y#/properties/q: nothing ends" in invoke(line).stdout


def test_advice_names_flags():
    message = 'pass defer=True, key_order="any" or limits=Limits(max_depth=...).'
    assert with_flags(message) == "pass --defer, --key-order any or --limit max_depth=N."


@pytest.fixture(scope="module")
def model(tiny_model, tmp_path_factory):
    import transformers

    path = tmp_path_factory.mktemp("model")
    tokenizer = tokenizer_files.byte_level()
    tiny_model(vocab_size=tokenizer.get_vocab_size(), eos_token_id=0).save_pretrained(path)
    wrapped = transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, eos_token="<|im_end|>"
    )
    wrapped.save_pretrained(path)
    return path


def test_generate_prints_the_output_and_warns_of_forced_values(model, folder):
    run = invoke("generate schema.json --no-extra-keys -p Hi --log log -m", model)
    assert run.exit_code == 0, run.output
    assert json.loads(run.stdout) in ({"b": True}, {"b": False})
    assert "overruled the model at /b" in run.stderr
    assert json.loads((folder / "log").read_text())["status"] == "complete"


def test_generate_takes_what_compile_does(model, inputs):
    for each in inputs:
        assert json.loads(invoke(f"generate {each} -p Hi -m", model).stdout) == 77


def test_generate_from_an_index_file(model):
    assert invoke("compile --regex [0-9]{3} -o out -t", model).exit_code == 0
    run = invoke("generate --index out -p Hi --temperature 1 --seed 3 -m", model)
    assert re.fullmatch("[0-9]{3}\n", run.stdout), run.output


def test_generate_prints_nothing_that_is_cut_off(model):
    run = invoke("generate --regex [0-9]{50} -p Hi --max-new-tokens 3 -m", model)
    assert (run.exit_code, run.stdout) == (3, "")
    assert "Raise --max-new-tokens" in run.stderr


def test_generate_within_a_budget(model):
    run = invoke("generate --regex a[^!]*! -p Hi --max-tokens 5 -m", model)
    assert run.stdout.endswith("!\n"), run.output
    assert "budget shaped" in run.stderr
