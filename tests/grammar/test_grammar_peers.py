"""What XGrammar and llguidance add to GBNF and Lark. Each is the judge of its own syntax."""

import json

import pytest
from llguidance import LLMatcher
from naive import accepts, after, assert_mask_is_walk, toy_vocabulary
from random_patterns import all_texts

import fsm_guide as fg
from benchmarks.checks.parsers import own_parser, with_llguidance

WORDS = toy_vocabulary(
    "<a>", "<b>", "ab", "b1", special_tokens={"<eos>": 0, "<a>": 257, "<b>": 258}
)
A, B, AB, X = *(WORDS.special_tokens[name] for name in ("<a>", "<b>")), *WORDS.encode("abx")


def compiled(source):
    return fg.compile(fg.Grammar(source), WORDS, cache=None)


def takes(index, *pieces):
    tokens = [t for p in pieces for t in (WORDS.encode(p) if isinstance(p, str) else [p])]
    return index.guide().validate_tokens([*tokens, 0]) == len(tokens) + 1


def assert_alike(source, parses, letters):
    index, texts = compiled(source), all_texts(letters, 5)
    valid = [text for text in texts if accepts(index, text)]
    assert valid == [*filter(parses, texts)]
    assert 0 < len(valid) < len(texts)
    assert_mask_is_walk(after(index, valid[-1][:1]))


@pytest.mark.parametrize(
    "source",
    [
        'root ::= TagDispatch(("ab", one), ("ca", one), excludes=("bb", "cc"))\none ::= "1"',
        'root ::= TagDispatch(("a", one), loop_after_dispatch=false) "c"\none ::= "1"+',
        'root ::= TagDispatch(("ab", one), excludes=("b")) | "bb"\none ::= "1"',
        'root ::= "1" TagDispatch(\n  excludes=("ab", "bcb")\n)',
        'root ::= "1" Substring("ab", "c", "a") Substring()',
        'root ::= Regex("A.", flags="i") Regex("b|1", json_string=true)',
        'root ::= r "b" | "aac"\nr[lazy] ::= [a-c]* "a"',
        'root ::= r "1"\nr[capture="r", lazy] ::= s\ns ::= [ab] s | [ab]',
        'root ::= r "1"\nr[max_chars=2] ::= ("a" | s)*\ns ::= [bc]',
    ],
)
def test_gbnf_means_what_it_does_in_xgrammar(source):
    pytest.importorskip("xgrammar")
    assert_alike(source, own_parser({"text": source, "syntax": "gbnf"}, [])[1], "abc1")


def test_the_dot_and_the_cases_of_a_regex_in_gbnf():
    index = compiled('root ::= Regex(".") Regex(".", flags="") Regex("éa", flags="iu")')
    assert [t for t in ("\nxéA", "x\néa", "xxÉa") if accepts(index, t)] == ["\nxéA"]


def test_the_triggered_tags_that_xgrammar_prints():
    xgrammar = pytest.importorskip("xgrammar")
    content = {"type": "json_schema", "json_schema": {"type": "integer"}}
    tags = [{"begin": f"<a>{name}=", "content": content, "end": ";"} for name in "fg"]
    node = {"type": "triggered_tags", "triggers": ["<a>"], "tags": tags}
    printed = xgrammar.Grammar.from_structural_tag({"type": "structural_tag", "format": node})
    index = compiled(str(printed))
    assert takes(index, "x<a>f=1;y", A, "g=2;")
    assert not any(takes(index, *each) for each in (["<a>h=1;"], [A], [A, "f=x;"], [B]))


@pytest.mark.parametrize(
    "source",
    [
        'start: r "1"\nr[stop="b"]: /[a-c]*/',
        'start: r "b1" | "1" r end\nr[stop="b"]: /[ac]*/\nend: B "c"\nB: "b"',
        'start: r "1"\nr[stop=""]: /[ab]+/',
        'start: "c" %lark {\n start: a*\n a: "a" "b"\n %ignore "1"\n} a\na: "c"',
        'start: %lark { start: "a" | %lark { start: "b" start? "c"\n}\n} "1"',
        'start: "a" | ST "1"\nST: /a/ & /b/',
        '%llguidance {}\nstart: "a" "b"+\n%ignore "1"',
        '%llguidance {"allow_initial_skip": true}\nstart: "a" "b"+\n%ignore "1"',
        '%llguidance {}\nstart: "ab" N | N "c"\nN: /[ab]+/\n%ignore "1"',
        'start: p::0\np::_: "" %if is_ones([0:2])\n | "a" p::set_bit(0) %if bit_clear(0)\n'
        ' | "b" p::bit_or(0x2) %if not(bit_set(1))\n | "c" p::clear_bit(0)',
        'start: p::4\np::_: "a" p::incr([0:2]) %if lt([0:2], 2)\n | "b" p::decr([1:3])\n'
        ' | "c" q::_ %if or(is_zeros(_), bit_count_ge(_, 2))\n'
        'q::_: "1" q::bit_and(1) %if and(true, ne(_, 1)) | "" %if le(_, 1)',
    ],
)
@pytest.mark.filterwarnings("ignore::fsm_guide.errors.FsmGuideWarning")
def test_lark_means_what_it_does_in_llguidance(source):
    assert_alike(source, with_llguidance(source), "abc1")


@pytest.mark.parametrize(
    "pattern",
    ["[a-c&&[^b]]+", "[a-c--b]+", "[a-c~~[b1]]", "[a[0-9]]+", "[^[:alpha:]]a", "(?i)[A-C&&[^B]]"],
)
def test_classes_nest_as_in_llguidance(pattern):
    source = f"start: /{pattern}/\n%llguidance {{}}"
    assert_alike(source, with_llguidance(source), "abc1")


def test_in_plain_lark_a_class_is_pythons_unless_only_rust_could_be_meant():
    assert accepts(compiled(r"start: /\[[^[\]]*]/ /[a&&b]/"), "[ab]&")
    assert accepts(compiled('start: /[[a]/ %json {"const": 1}'), "[1")
    index = compiled("start: /[a-c&&[^b]][[:digit:]]/")
    assert [text for text in ("a1", "b1", "&]1") if accepts(index, text)] == ["a1"]


@pytest.mark.parametrize(
    "pattern", [r"\S", r"\W", r"\D", r"[^\s,]", r"[^\w\s]", r"[a\W]", r"\s|\S", r"[\w\W]"]
)
def test_an_excluded_shorthand_excludes_all_that_the_engines_do(pattern):
    source, texts = f"start: /{pattern}/", "a1 ,é٣\u00a0\u3000€好"
    index, name_and_parser = compiled(source), own_parser({"text": source}, [])
    for parses in (name_and_parser[1], with_llguidance(source)):
        assert [text for text in texts if accepts(index, text)] == [*filter(parses, texts)]


def test_other_shorthands_stay_ascii():
    index = compiled(r"start: /[^\W\d]\w*/ | /\d/")
    assert [text for text in ("a1", "1", "é", "aé", "٣") if accepts(index, text)] == ["a1", "1"]


def test_the_grammars_that_llguidance_wraps():
    schema = LLMatcher.grammar_from_json_schema({"type": "array"}, {"whitespace_flexible": False})
    assert [text for text in ("[1,2]", "[1, 2]") if accepts(compiled(schema), text)] == ["[1,2]"]
    assert accepts(compiled(LLMatcher.grammar_from_regex("a/b+")), "a/bb")


def test_the_options_that_older_xgrammars_print():
    index = compiled('root ::= TagDispatch(("a", one), stop_eos=true, stop_str=())\none ::= "1"')
    assert [text for text in ("ba1c", "a2") if accepts(index, text)] == ["ba1c"]


@pytest.mark.parametrize(
    ("source", "feature"),
    [
        ('root ::= TagDispatch(stop_eos=false, stop_str=("."))', "stop_str"),
        ('root ::= r\nr[lazy] ::= "(" r ")" | "a"', "a lazy rule, even this one,"),
        ("start: r\nr[max_tokens=9]: %json {}", ": %json cannot"),
        ("start: /(?U)a+/", "flags R, U and -u"),
        ("start: /(?i-u:a)/", "flags R, U and -u"),
        (json.dumps({"grammars": [{"json_schema": {}}], "max_tokens": 9}), "max_tokens"),
    ],
)
def test_a_refusal_names_the_feature(source, feature):
    with pytest.raises(fg.UnsupportedError, match=feature):
        compiled(source)


def test_a_parametric_rule_with_too_many_numbers_is_named():
    source = 'start: p::0\np::_: "a" p::incr(_) | ""'
    with pytest.raises(fg.LimitError, match=r"line 2, .* parametric rule 'p'"):
        fg.compile(fg.Grammar(source), WORDS, cache=None, limits=fg.Limits(max_seconds=0.2))


def test_json_escapes_are_llguidances_only():
    assert accepts(compiled('start: "\\beta\\/"'), "\\beta\\/")
    assert accepts(compiled('start: "\\b\\/" %json {"const": 1}'), "\b/1")


def test_a_list_of_grammars():
    grammars = [{"lark_grammar": 'start: @n "," @n'}, {"name": "n", "json_schema": {"const": 1}}]
    assert accepts(compiled(json.dumps({"grammars": grammars})), "1,1")
    with pytest.raises(fg.UnsupportedError, match="lead back"):
        compiled(json.dumps({"grammars": [grammars[0], {"name": "n", **grammars[0]}]}))
    for source in ('{"type": "string"}', '{"grammars": [{"name": 1}]}', '{"grammars": []}', "{"):
        with pytest.raises(fg.ConstraintError, match="use JsonSchema"):
            compiled(source)


@pytest.mark.parametrize(
    ("source", "excluded"),
    [
        ('start: "1" <[*]> "."', ()),
        (f'start: "1" <[^{AB},{B}]> "."', (AB, B)),
        ('root ::= "1" !<b> "."', (B,)),
        (f'root ::= "1" ExcludeToken({X}) "."', (X,)),
    ],
)
def test_any_one_token(source, excluded):
    index = compiled(source)
    for token in (A, B, AB, X):
        assert takes(index, "1", token, ".") == (token not in excluded)
    assert not any(takes(index, "1", *each, ".") for each in ([], [0], [X, X], [A, A]))
    assert_mask_is_walk(after(index, "1"))


def test_tokens_that_trigger():
    index = compiled(f'root ::= TokenTagDispatch(({A}, call))\ncall ::= "1" Token({B}, {X})')
    assert takes(index, "hm", A, "1", B, "so", A, "1x")
    assert not any(takes(index, *each) for each in ([A], [A, "2", B], [B]))
