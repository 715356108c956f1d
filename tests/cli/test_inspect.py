"""`fsm-guide inspect`: sizes, drawings, and explanations."""

import ast
import itertools
import json
import re

import pytest
import tokenizer_files
from typer.testing import CliRunner

import fsm_guide as fg
from fsm_guide.cli.app import app
from fsm_guide.cli.inspection.drawing import graph_of
from fsm_guide.vocabulary.vocabulary import byte_vocabulary

SCHEMA = {
    "type": "object",
    "properties": {
        "city": {"enum": ["Paris", "Rome"]},
        "n": {"type": "array", "items": {"type": "integer"}, "maxItems": 2},
    },
    "required": ["city"],
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tokenizer_files.byte_level().save("toy.json")
    (tmp_path / "schema.json").write_text(json.dumps(SCHEMA))
    return tmp_path


@pytest.fixture
def toy():
    return fg.Vocabulary.from_pretrained("toy.json")


def inspect(line, *more):
    """Return the exit status, and the output with each run of spaces as one."""
    run = CliRunner().invoke(app, ["inspect", *line.split(), *more], catch_exceptions=False)
    return run.exit_code, re.sub(" +", " ", run.output)


def test_an_index_file_is_described_with_or_without_its_tokenizer(toy):
    index = fg.compile(fg.JsonSchema(SCHEMA), toy)
    index.save("index")
    status, output = inspect("index")
    assert status == 0
    assert f"states {index.n_states}\nsize {index.nbytes / 1000:.1f} kB" in output
    assert re.search("shape with a stack .*counters", output)
    assert inspect("index -t toy.json") == inspect("schema.json -t toy.json") == (0, output)


def test_a_bundle_is_listed_and_its_indexes_are_inspected_by_name(toy, folder):
    constraints = {"pin": fg.Regex("[0-9]{4}"), "never": fg.JsonSchema(False)}
    with pytest.warns(fg.FsmGuideWarning):
        bundle = fg.compile_many(constraints, toy, output="all", workers=1, progress=False)
    status, output = inspect("all")
    assert status == 0
    assert re.search(f"\n {bundle['pin'].n_states} .*B? pin\n", output)
    assert f"refused never: {bundle.refused['never']}" in output
    assert inspect("all --name pin") == inspect("--regex [0-9]{4} -t toy.json")
    assert inspect("all --name pin -t toy.json --text 1234") == (0, "accepted\n")
    for line, message in [
        ("all --text 1", "with --name"),
        ("all --name pen", "no index named 'pen'"),
        ("all --name never", "was refused"),
        ("schema.json --name pin", "none named 'pin'"),
        ("--regex a --name pin", "only to a bundle"),
    ]:
        status, output = inspect(line)
        assert (status > 0, message in output) == (True, True), output


def test_a_small_automaton_is_drawn():
    _, output = inspect("--regex (yes|no)[0-9]é?")
    assert "shape flat" in output
    drawing = "(0) -- 'no' --> (1)\n -- 'yes' --> (1)\n (1) -- [0-9] --> ((2))\n((2)) -- 'é' -->"
    assert drawing in output


def test_calls_and_counts_are_drawn(folder):
    (folder / "small.json").write_text('{"type": "array", "items": {"const": 7}, "maxItems": 900}')
    _, output = inspect("small.json --whitespace compact")
    assert "before '[': call, and return to 1" in output
    assert "count one" in output
    assert "if the count is 0 to 89" in output


@pytest.mark.parametrize("pattern", ["(ab|b)*a", "a{2,3}é?|éb", "[^b]b?", r"(\]|-|\^)+a", "(aéb)+"])
def test_a_drawing_and_a_verdict_agree_with_re(pattern):
    index = fg.compile(fg.Regex(pattern), byte_vocabulary(), cache=None)
    graph = graph_of(index, 60)

    def drawn(node, rest):
        for edge in (edge for edge in graph.edges if edge.source == node):
            label = edge.label.encode()
            if not label.startswith(b"["):
                literal = ast.literal_eval(edge.label)
                label = re.escape(literal if isinstance(literal, bytes) else literal.encode())
            if match := re.match(label, rest):
                return drawn(edge.target, rest[match.end() :])
        return not rest and node in graph.exits

    for length in range(5):
        for text in map("".join, itertools.product("abé]-", repeat=length)):
            expected = re.fullmatch(pattern, text) is not None
            assert drawn(0, text.encode()) == expected, text
            if length < 3:
                assert index.explain(text).is_accepted == expected, text


def test_a_label_stays_text_for_graphviz(folder):
    assert inspect("--dot out.dot --choice", '"]; x\\N &lt;')[0] == 0
    assert r"""label="'\"]; x\\\\N &amp;lt;'"]""" in (folder / "out.dot").read_text()


@pytest.mark.parametrize(
    ("arguments", "text", "lines"),
    [
        (
            "schema.json",
            '{\n "city": "Pariz"}',
            ["line 2, column 15, in #/city", "found 'z'", "expected 's\"'", "properties/city/enum"],
        ),
        ("schema.json", '{"city":"Rome","n":[1,2,3]}', ["column 24", "n/maxItems"]),
        ("schema.json", '{"city":"Rome"', ["found the end", r"expected '\n', ' ', ',' or '}'"]),
        (
            "schema.json --key-order declared",
            '{"n":[],"city":"Rome"}',
            ["valid, but its keys are not in the declared"],
        ),
        ("schema.json", '{"city":"Rome","n":[1.0]}', ['as in {"city": "Rome", "n": [1]}']),
        ("schema.json --no-extra-keys", '{"city":"Rome","x":1}', ["extra keys are off"]),
        (
            "schema.json --whitespace 2 --key-order declared",
            '{"n":[],"city":"Rome"}',
            ["layout, and its keys"],
        ),
        ("--regex [0-9]+é?", "12è", ["column 3", "expected '0' to '9', 'é' or the end"]),
        ("--regex [^x]*", "\x1b\udcff", [r"\x1b\udcff", "one of many non-ASCII"]),
        ("--choice yes", "", ["line 1, column 1", "expected 'yes'"]),
    ],
)
def test_a_rejection_is_explained(arguments, text, lines):
    status, output = inspect(arguments, "--text", text)
    assert status == 1
    assert [line for line in lines if line not in output] == []


def test_the_mark_stands_under_the_fault():
    run = CliRunner().invoke(app, ["inspect", "--regex", "[^x]*", "--text", "日本ax"])
    assert "  日本ax\n       ^\n" in run.output


def test_a_text_file_that_windows_saved_is_accepted(folder):
    (folder / "text").write_text('{\n  "city": "Rome"\n}\n', "utf-16", newline="\r\n")
    assert inspect("schema.json --text-file text") == (0, "accepted\n")


def test_deferred_keywords_are_listed_and_checked(toy):
    schema = {"uniqueItems": True, "prefixItems": [{}, {"const": "a"}], "minItems": 2}
    fg.compile(fg.JsonSchema(schema, defer=True), toy).save("index")
    assert "deferred #/uniqueItems" in inspect("index")[1]
    status, output = inspect('index --text ["a","a"]')
    assert (status, "leave this to parse" in output) == (1, True)


def test_a_grammars_rule_and_line_are_named(folder):
    (folder / "sum.lark").write_text(
        'start: "(" term ")"\nterm: "x"\n    | INT\n%import common.INT'
    )
    assert (
        'for "x", in the rule term, at line 2\n INT, in the rule term, at line 3'
        in inspect("sum.lark --text ()")[1]
    )


def test_samples_come_from_any_input(toy):
    fg.compile(fg.JsonSchema(SCHEMA), toy).save("index")
    for line in ("schema.json", "index", "index -t toy.json"):
        run = CliRunner().invoke(app, f"sample {line} -n 4 --seed 1".split())
        assert [
            json.loads(each)["city"] in ("Paris", "Rome") for each in run.stdout.splitlines()
        ] == [True] * 4
    assert (
        CliRunner().invoke(app, ["sample", "--choice", "a\x1b\n", "--json"]).stdout
        == '"a\\u001b\\n"\n'
    )
    assert CliRunner().invoke(app, ["sample", "--choice", "a\x1b"]).stdout == "a\\x1b\n"


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("", 2, "give a constraint"),
        ("absent", 1, "Cannot read absent"),
        ("cut", 1, "cut is damaged"),
        ("index -t toy.json --eos 1", 1, "another vocabulary"),
        ("index --whitespace 2", 2, "only to a SCHEMA"),
        ("index --dot index", 2, "would overwrite"),
        ("index --text a --text-file b", 2, "not both"),
        ("--regex [ab]*a[ab]{10} --dot out", 1, "too large to draw"),
    ],
)
def test_bad_uses(folder, toy, arguments, status, message):
    fg.compile(fg.Regex("a"), toy).save("index")
    (folder / "cut").write_bytes((folder / "index").read_bytes()[:-9])
    found, output = inspect(arguments)
    assert (found, message in output) == (status, True), output
