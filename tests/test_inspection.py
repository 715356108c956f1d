"""`Index.explain`, `Index.sample`, and what a `TokenError` says."""

import json
import pickle
import random
import re
from pathlib import Path

import forgery
import lark
import pytest
from naive import accepts, toy_vocabulary
from random_schemas import oracle, random_schema

import fsm_guide as fg

TOY = toy_vocabulary("select", "from", " a", '"}', "12")
GRAMMARS = Path(__file__).parent.parent / "examples" / "grammars"
SQL = """start: "select" columns "from" NAME
columns: column ("," column)*
column: NAME
      | "count" "(" INT ")"
NAME: /[a-z]+/
%import common.INT
%ignore " "
"""
ITEM = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
ORDER = {
    "type": "object",
    "properties": {
        "items": {"type": "array", "items": {"$ref": "#/$defs/item"}},
        "paid": {"type": "boolean"},
    },
    "patternProperties": {"^x": {"type": "null"}},
    "$defs": {"item": ITEM},
}
TOOLS = [{"name": "f", "parameters": ITEM}]

pytestmark = pytest.mark.filterwarnings("ignore::fsm_guide.FsmGuideWarning")


def index_of(constraint, vocabulary=TOY):
    return fg.compile(constraint, vocabulary, cache=None)


def place(label, rule, line):
    return f"{label}, in the rule {rule}, at line {line}"


@pytest.mark.parametrize(
    ("constraint", "text", "places"),
    [
        (
            fg.Grammar(SQL),
            "select a, |1",
            [place("NAME", "column", 3), place('"count"', "column", 4)],
        ),
        (fg.Grammar(SQL), "select count(|)", [place("INT", "column", 4)]),
        (
            fg.Grammar(SQL),
            "select count(1|",
            [place('")"', "column", 4), place("more of INT", "column", 4)],
        ),
        (fg.Grammar(SQL), "sel|f", [place('the rest of "select"', "start", 1)]),
        (fg.Grammar('root ::= d d "-"\nd ::= [0-9]'), "1|-", [place("[0-9]", "d", 2)]),
        (fg.Grammar('root ::= [0-9]{3} "-"'), "12|-", [place("[0-9]", "root", 1)]),
        (fg.Grammar('start: start "a" | e\ne: e e | "b"?'), "ba|b", [place('"a"', "start", 1)]),
        (fg.Grammar('start: two{"a"}\ntwo{x}: x x'), "a|", [place('"a"', "two", 2)]),
        (fg.Grammar('start: %json {"type": "array"} ";"'), "[1]|,", [place('";"', "start", 1)]),
        (
            fg.Grammar('start: %json {"type": "array"} ";"'),
            "[1|;",
            [place("the rest of %json", "start", 1)],
        ),
        (fg.Grammar('start: "a" %lark {\nstart: b\nb: "b"\n}'), "a|a", [place('"b"', "b", 3)]),
        (fg.Reasoning(fg.Grammar(SQL)), "so</think>\nselect count(|)", [place("INT", "column", 4)]),
        (fg.JsonSchema(ORDER), "|[]", ["the schema at #"]),
        (fg.JsonSchema(ORDER), '{"paid": |1}', ["the schema at #/properties/paid"]),
        (fg.JsonSchema(ORDER), '{"xy": |1', ["the schema at #/patternProperties/^x"]),
        (fg.JsonSchema(ORDER), '{"items": [{|}]}', ["the schema at #/$defs/item"]),
        (
            fg.JsonSchema(ORDER),
            '{"items": [{"n": 1}, {"n": |"',
            ["the schema at #/$defs/item/properties/n"],
        ),
        (
            fg.ToolCalls(TOOLS),
            'a<tool_call>\n{"name": "f", "arguments": {"n": |"',
            ["the schema at #/properties/n of the tool 'f'"],
        ),
        (fg.ToolCalls(TOOLS, answer=ORDER), '{"paid": |1', ["the schema at #/properties/paid"]),
        (fg.Regex("aé"), "a|è", []),
    ],
)
def test_a_refusal_is_placed_in_the_source(constraint, text, places, tmp_path):
    index_of(constraint).save(tmp_path / "index")
    found = fg.Index.load(tmp_path / "index", TOY).explain(text.replace("|", ""))
    assert (found.at, list(found.places), found.is_accepted) == (text.index("|"), places, False)
    assert all(each in str(found) for each in places)


def test_words_that_run_together_are_told_apart():
    found = index_of(fg.Grammar(SQL)).explain("selecta from t")
    assert (found.at, found.expected) == (6, ("' '",)) and "such as a space" in found.reason
    assert place("NAME", "column", 3) in found.places


@pytest.mark.parametrize("name", ["sql", "c", "arithmetic"])
def test_samples_parse_and_larks_own_terminals_are_named(name):
    source = (GRAMMARS / f"{name}.lark").read_text()
    index, parser = (
        index_of(fg.Grammar(source)),
        lark.Lark(source, parser="earley", lexer="dynamic"),
    )
    texts = index.sample(6)
    assert len(set(texts)) == 6 and all(map(parser.parse, texts))
    for text in texts:
        for token in (
            lark.Lark(source, parser="earley", lexer="dynamic", keep_all_tokens=True)
            .parse(text)
            .scan_values(bool)
        ):
            names = [
                each.partition(", in")[0]
                for each in index.explain(text[: token.start_pos] + "\udc00").places
            ]
            assert {token.type, json.dumps(str(token))} & {*names}, (text, token)


def test_special_tokens_missing_tokens_and_caps():
    vocabulary = fg.Vocabulary(
        [b"a", b"aaaa", b"1", None, None], [3], special_tokens={"</think>": 4}
    )
    index = index_of(fg.Reasoning(fg.Regex("[0-9]"), max_tokens=2), vocabulary)
    assert index.explain("aaaaaaaa</think>1").is_accepted
    assert index.explain("a</think>a").at == 9 and index.explain("a" * 9).at == 8
    assert "no token spells '2'" in index.explain("a</think>2").reason
    assert all(re.fullmatch("[a1]*</think>1", text) for text in index.sample(5))


def test_a_text_that_only_short_tokens_spell():
    vocabulary = fg.Vocabulary([b"a", b"ab", b"bc", None], [3])
    index = index_of(fg.Regex("abc|abab"), vocabulary)
    assert str(index.explain("abc")) == "accepted" and {*index.sample(9)} <= {"abc", "abab"}


def test_a_token_error_says_what_was_expected_only_when_it_is_shown(monkeypatch):
    guide = index_of(fg.Grammar(SQL)).guide()
    for byte in b"select count(":
        guide.advance(TOY.tokens.index(bytes([byte])))
    with monkeypatch.context() as patch, pytest.raises(fg.TokenError) as caught:
        patch.delattr("fsm_guide.inspection.explanation.expectation")
        guide.advance(TOY.tokens.index(b")"))
    guide.reset()
    expected = f"Expected ' ' or '0' to '9', for {place('INT', 'column', 4)}."
    assert str(caught.value).endswith(expected)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_samples_of_random_schemas_are_valid():
    rng, n_sampled = random.Random(0), 0
    for _ in range(60):
        schema = random_schema(rng)[0]
        try:
            index = index_of(fg.JsonSchema(schema))
        except fg.ConstraintError:
            continue
        for text in index.sample(3):
            assert oracle(schema)(json.loads(text)) and accepts(index, text) and len(text) < 300
            n_sampled += 1
    assert n_sampled > 100


@pytest.mark.parametrize("version", [2, 3])
def test_every_kind_of_constraint_is_sampled(version):
    path = Path(__file__).parent / "samples" / f"v{version}.bundle"
    for name, index in fg.Bundle(path, forgery.vocabulary()).items():
        texts = index.sample(3, seed=1)
        assert [index.explain(text).at for text in texts] == [None] * 3, (name, texts)
        assert texts == index.sample(3, seed=1)


def test_samples_are_varied_and_read_as_a_person_would_write_them(mistral):
    index = index_of(fg.JsonSchema(ORDER), mistral)
    texts = index.sample(20)
    assert len(set(texts)) == 20 and texts != index.sample(20, seed=1)
    assert all(re.fullmatch(r"\{[ -~]{0,150}", text) for text in texts)
    assert all(any(part in text for text in texts) for part in ('"paid": true', '[{"n": ', ', "'))
    assert any("<tool_call>" in text for text in index_of(fg.ToolCalls(TOOLS)).sample(5))


def test_a_forgotten_space_shows_and_an_optional_one_is_written():
    forgotten = index_of(fg.Grammar('root ::= "SELECT" [a-z]+ " FROM " [a-z]+')).sample(5)
    assert all(re.fullmatch("SELECT[a-z]{3,} FROM [a-z]{3,}", text) for text in forgotten)
    optional = index_of(fg.Grammar('root ::= "SELECT" " "? [a-z]+')).sample(5)
    assert all(re.fullmatch("SELECT [a-z]{3,}", text) for text in optional)


def test_bad_arguments():
    index = index_of(fg.Regex("a"))
    assert index.sample(0) == [] and index.sample(2) == ["a", "a"]
    for call in (
        lambda: index.sample(-1),
        lambda: index.sample(1, "x"),
        lambda: index.explain(b"a"),
    ):
        with pytest.raises(fg.UsageError):
            call()
