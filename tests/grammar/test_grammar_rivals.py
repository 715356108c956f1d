"""Terminals that compete: keywords and names, operators, lazy rules. The engines are the judges."""

import random

import pytest
from grammar_walks import compiled, earley, prefixes, rules_for_lark
from llguidance import StructTag
from naive import accepts, after, assert_mask_is_walk, toy_vocabulary
from random_grammars import written
from random_patterns import all_texts

import fsm_guide as fg
from benchmarks.checks.grammars import random_output
from benchmarks.checks.parsers import own_parser, with_llguidance
from fsm_guide.grammar import folding

BYTES = toy_vocabulary("<r>", "r>", "a<", "from", " from", "mt", "--", "n ")

SQL = r"""
start: query
query: "select"i column ("," column)* "from"i table [JOIN table] ["limit"i INT]
table: CNAME [CNAME] | "(" query ")"
column: sum [["as"i] CNAME]
sum: atom (("+" | "-") atom)*
atom: CNAME ["." CNAME] | INT | "-" atom | "(" sum ")" | "(" query ")" | COUNT sum ")"
JOIN.2: ["left"i WS] "join"i
COUNT.2: "count("i ["distinct"i]
%import common (CNAME, INT, WS, SQL_COMMENT)
%ignore WS
%ignore SQL_COMMENT
"""
QUERIES = [
    "select a, b as c from t limit 5",
    "SELECT(a)x,count(b),1+-2,t.from FROM(select fromage from selection)",
    "select count(distinct a) from limit left join u v -- why",
    "select a- -b from t",
]


@pytest.fixture(params=[0, folding._EFFORT], ids=["called", "folded"])
def effort(request, monkeypatch):
    monkeypatch.setattr(folding, "_EFFORT", request.param)
    return request.param


def test_keywords_do_not_run_into_names(effort):
    index = compiled(SQL, BYTES)
    invalid = [
        *["selecta from t", "select a fromt", "select a from t u limit5", "select 1from1"],
        *["select a from t u joinv", "select a from from t x", "select (select) from t"],
        *["select a as from", "select a--b from t", "select a from t limit"],
    ]
    assert [text for text in QUERIES + invalid if accepts(index, text)] == QUERIES


def test_lalr_parses_random_outputs(effort):
    name, parses = own_parser({"text": SQL}, QUERIES[:1])
    index, rng = compiled(SQL, BYTES), random.Random(0)
    outputs = [random_output(index, QUERIES, rng) for _ in range(60)]
    assert name == "Lark's LALR"
    assert [text for text in outputs if not parses(text)] == []
    for text in outputs[:10]:
        assert_mask_is_walk(after(index, text[: len(text) // 2]))


@pytest.mark.parametrize(
    ("rules", "valid", "invalid"),
    [
        ('start: "if" N | N "=" N', ["if a", "a=if", "iff=a", "i=a"], ["ifa", "if=a"]),
        ('start: "if" N | (N | "if") "=" N', ["if=a", "if if"], ["ifa"]),
        ('start: T N | N "=" N\nT: "int" | "str"', ["int a", "int=a"], ["inta"]),
        ('start: T N | N "=" N\nT.2: "int" | "str"', ["int a"], ["inta", "int=a"]),
        ('start: "v" /[0-9]+/ N', ["v1a", "v 1 a"], []),
        ('start: "go" "on"', ["goon", "go on"], []),
        ('start: t | N ">>" N\nt: N ["<" t ">"]', ["a<b<c>>", "a>>b"], ["a> >b"]),
        ('start: ("<" | "<=") "=" N', ["<==x", "< =x"], ["<=x"]),
        ('start: N "/" "*" N\n%ignore /\\/\\*.*?\\*\\//', ["a/ *b"], ["a/*b"]),
        ('start: "to" N | "=" /.+/', ["to a", "=to", "==", "=toa"], ["toa"]),
        ('start: "если" W | W "="\nW: /[а-я]+/', ["если а", "ес="], ["еслиа", "если="]),
    ],
)
def test_a_terminal_yields_only_to_what_could_stand_in_its_place(effort, rules, valid, invalid):
    index = compiled(f'{rules}\nN: /[a-z][a-z0-9]*/\n%ignore " "', BYTES)
    assert [text for text in valid + invalid if accepts(index, text)] == valid


def test_spaces_keep_every_text_and_nothing_is_a_dead_end(effort):
    rng = random.Random(effort)
    for _ in range(20):
        source = written(rules_for_lark(rng), "lark").replace('"b"', "WORD")
        source += 'WORD: /[ab]+/\n%ignore " "\n'
        index, parses = compiled(source), earley(source, "dynamic")
        guides = prefixes(index, "ab() ", 4)
        for text in rng.sample(sorted(guides), min(25, len(guides))):
            assert assert_mask_is_walk(guides[text]), (source, text)
            assert guides[text].is_accepting <= parses(text), (source, text)
        for text in map(" ".join, all_texts("b()", 3)):
            assert accepts(index, text) == parses(text), (source, text)


@pytest.mark.parametrize(
    "rules",
    [
        "start: call* rest\nrest: FREE",
        "start: (call | FREE)*",
        "start: (call | /./)*",
        'start: call | "a" "1" | "<" ">" "a"',
        "start: call* rest\nrest: /.{0,300}/",
        "start: call* rest\nrest[max_tokens=50]: FREE",
        'start: call | early "a"\nearly[lazy]: FREE "a<"',
        'start: a | b\na: "1" call [a "1"]\nb: "1" FREE [b "a"]',
        'start: "1" x\nx: call x "1" | y\ny: FREE',
    ],
)
@pytest.mark.filterwarnings("ignore::fsm_guide.errors.FsmGuideWarning")
def test_a_lazy_rule_ends_its_rivals_as_in_llguidance(effort, rules):
    source = f'{rules}\ncall: open "1"\nopen[lazy]: FREE "<>"\nFREE: /(.|\\n)*/'
    index, parses = compiled(source, BYTES), with_llguidance(source)
    texts = all_texts("a<>1", 5)
    assert [text for text in texts if accepts(index, text)] == [*filter(parses, texts)]
    assert all(map(assert_mask_is_walk, prefixes(index, "a<>1", 2).values()))


@pytest.mark.filterwarnings("ignore::fsm_guide.errors.FsmGuideWarning")
def test_a_lazy_rule_with_a_cap_ends_its_rivals():
    index = compiled(
        'start: open "1" | FREE\nopen[max_tokens=50, suffix="<>"]: FREE\nFREE: /.*/', BYTES
    )
    assert [text for text in ("a<>1", "a", "a<>a") if accepts(index, text)] == ["a<>1", "a"]


def test_a_lazy_rule_without_rivals_leaves_repeats_counted():
    source = 'start: head /"[a-z]{0,5000}"/\nhead[lazy]: /.*:/'
    assert compiled(source, BYTES).n_states < 40


def test_the_tags_that_llguidance_writes():
    tags = [
        StructTag(trigger="<r", begin="<run>", grammar={"type": "integer"}, end="</run>"),
        StructTag(trigger="<s", begin="<say>", grammar='start: "hi" "!"*\n%ignore " "', end="."),
    ]
    source = StructTag.to_grammar(tags)
    index, parses = fg.compile(fg.Grammar(source), BYTES, cache=None), with_llguidance(source)
    valid = ["", "a <run>3</run> b<say>hi ! !.", "<<run>1</run><run>2</run><"]
    invalid = ["a <run>oops</run>", "<run>3", "<r", "<say>ho.", "<run>1</run><s>", "<say> hi."]
    assert [text for text in valid + invalid if accepts(index, text)] == valid
    assert [*filter(parses, valid + invalid)] == valid
