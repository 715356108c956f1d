"""What Lark and GBNF texts mean, and what is said of faulty ones."""

import random
import re

import lark
import pytest
from char_walks import random_texts
from naive import accepts, after, assert_mask_is_walk, toy_vocabulary

import fsm_guide as fg
from benchmarks.workloads import everyday
from fsm_guide.grammar import reader
from fsm_guide.grammar.lark_syntax import COMMON
from fsm_guide.grammar.modules import READERS
from fsm_guide.limits import Quota
from fsm_guide.regex.patterns import python_regex

WORDS = toy_vocabulary(
    "<a>",
    "<b>",
    "[INST]",
    "<plain>",
    "}!",
    special_tokens={"<eos>": 0, "<a>": 258, "<b>": 259, "[INST]": 260},
)
A, B, INST, PLAIN = range(258, 262)


def compiled(text, **options):
    return fg.compile(fg.Grammar(text, **options), WORDS, cache=None)


def takes(index, *pieces):
    tokens = [t for p in pieces for t in (WORDS.encode(p) if isinstance(p, str) else [p])]
    return index.guide().validate_tokens([*tokens, 0]) == len(tokens) + 1


LARK = [
    ('start: "a"~2 "b"~1..2 ["c" | "d"] "e"+', ["aabe", "aabbdee"], ["abe", "aabbbe", "aabcde"]),
    ('start: "sél"i /k+/i', ["SÉLkK", "sélk"], ["selk"]),
    ('start: "a".."c" "\\"\\\\\\n\\x41\\u00e9\\d"', ['b"\\\nAé\\d'], ['d"\\\nAé\\d']),
    ('?start.2: a -> one\n  // why\n\n  | _b # why\n!a: "a"\n_b: "b" \\\n "c"', ["a", "bc"], ["b"]),
    ('start: list{"a", ","} list{B, B}\nlist{x, s}: x (s x)*\nB: "b"', ["a,ab", "abbb"], ["abb"]),
    ('start: a\na: "x"\n%extend a: "y"\nB: "b"\n%override B: "c"\n%extend a: B', [*"xyc"], ["b"]),
    ("%import common (INT, WS)\n%import common.CNAME -> N\n%ignore WS\nstart: N N INT",
     [" a b\n1 ", "a1 b1 2"], ["ab 1", "a b1", "a b 1 2"]),
    ('start: PAIR\nPAIR: D "-" D\nD: "0".."9"+\n%ignore " "', [" 1-22 "], ["1 -2"]),
    ('start: "(" start? ")"\n%ignore /#.*/\n%ignore "\\n"',
     ["(#)\n)#(", "(())"], ["(#)", "(#(\n))"]),
    ('start: /".*?"/ /<.*?>[a-z]*/', ['"a"<b>cd'], ['"a"b"<>', '""<>>']),
    ('start: S\nS: /".*?(?<!\\\\)"/ | /\'.*?\'/', ['"\\""', "'\"'"], ['"""', "'''"]),
    ('start: /a\\/b/ /. x/sx /(?!0)[0-9]+/', ["a/b\nx10"], ["a/b\nx01"]),
    ("start: /<(~>|[^>])+?>/", ["<a>", "<a~>b>"], ["<a>b>"]),
    ('start: T\nT: /a.*?/ ("<" | "<=")', ["ab<", "a<="], ["a<<"]),
    ('start: (/[?](?![a-z])/ | "x" | "1")+', ["?1", "x??"], ["?x"]),
    ('start: ("<" | "<=") "=" "x"\n%ignore " "', ["<==x", "< = x"], ["<x"]),
]  # fmt: skip
EXTENDED = [
    ('start: "a"{2} "b"{1,} "c"{,1} my-rule\nmy-rule: "" /x*/', ["aab", "aabbcxx"], ["aabcc"]),
    ('%llguidance {}\nstart: (\n  "a"\n  "b"\n)', ["ab"], ["a"]),
    ('start: head "!"\nhead[lazy]: /.*/ "<f"', ["a<<f!"], ["<f<f!"]),
    ('start: head "!"\nhead[suffix="."]: /.*/', ["a.!"], ["a..!"]),
    ('start: item+\nitem: %json {"type": "array",\n "maxItems": 1} "!"\n%ignore " "',
     ['[{"a": 1}]! [] !'], ["[1, 2]!", "{}!", "[  1]!"]),
    ('start: "k"i', ["K"], ["\u212a"]),
    ('start: N+\nN: (/[a-z]+/ & ~K) "."\nK: "if" | "do"', ["i.iff.", "a."], ["if.", "a.do.", "."]),
    ('start: A "!"\nA: /a*/ & /(aa)*/ & ~"" | (~/.*b.*/s & /../){2} "b"',
     ["aa!", "cdefb!"], ["!", "a!", "cbefb!"]),
    ('start: (~/.*,.*/s) "," x\nx[capture="x", suffix=";"]: /.*/', ["é,;", ",a;"], ["a,;,;"]),
    ('%llguidance {"ignore_once": true, "no_forcing": true}\n%ignore / {1,2}/\n'
     'start: "(" start* ")"',
     ["(  ( )()  )"], ["(   )", "(   ())", "(()   )", "() ", " ()"]),
    ("root: 'a\"' 'b'..'c' \"\\ud83d\\ude00\"", ['a"b😀'], ['a"d😀']),
    ("%import unicode.WS\nstart: /\\p{Greek}+/ WS /\\pN/", ["αβ\xa0٣"], ["a 1"]),
]  # fmt: skip
GBNF = [
    ('# why\nroot ::= "a" |\n  "b" item-2\nitem-2 ::= | [^a-c\\]\\n-]',
     ["a", "b", "bé"], ["b]", "b-"]),
    ('root ::= (\n "a" # why\n "#"\n)+\n  | .', ["a#a#", "\n"], ["a#a"]),
    ('root ::= [0-9]{2} "x"{1,} "y"{0,2} "\\x41\\u00e9\\U0001F600\\"\\t"', ['12xAé😀"\t'], ["1x"]),
    ('root ::= "[" root? "]" ws\nws ::= [ ]*', ["[[] ] "], ["[ ]", " []"]),
    ('root ::= (a.b "y"{1, -1})\na.b ::= (Regex("x\\\\d")) (=("z" | [ ]*))',
     ["x1yy"], ["x1", "x1z"]),
    ('start ::= "a"', ["a"], [""]),
    ("root ::= word word\nword ::= [a-z]+", ["ab"], ["a"]),
    ('root ::= c{3,300} "."\nc ::= [a-z] | "\\\\" c',
     ["a\\\\bc.", "a" * 300 + "."], ["a" * 301 + "."]),
]  # fmt: skip


@pytest.mark.parametrize(("source", "valid", "invalid"), LARK + EXTENDED + GBNF)
def test_meaning(source, valid, invalid):
    index = compiled(source)
    assert [text for text in valid + invalid if accepts(index, text)] == valid
    for text in valid:
        assert_mask_is_walk(after(index, text[: len(text) // 2]))


@pytest.mark.parametrize(("source", "valid", "invalid"), LARK)
def test_lark_itself_agrees(source, valid, invalid):
    parser = lark.Lark(source)
    for text in valid:
        parser.parse(text)
    for text in invalid:
        with pytest.raises(lark.UnexpectedInput):
            parser.parse(text)


@pytest.mark.parametrize("name", COMMON)
def test_common_terminals_are_larks(name):
    source = f"%import common.{name}\nstart: {name}"
    (terminal,) = lark.Lark(source).terminals
    oracle, index, rng = (
        re.compile(terminal.pattern.to_regexp()),
        compiled(source),
        random.Random(0),
    )
    for text in random_texts(python_regex(COMMON[name], Quota()), rng, 40, patience=8):
        at = rng.randrange(len(text) + 1)
        for each in (text, text[:at], text[:at] + rng.choice('*/"\\\n.e-1_ ') + text[at:]):
            match = oracle.match(each)
            assert accepts(index, each) == bool(match and match[0] == each), each


@pytest.mark.parametrize("head", ["start:", "root ::="])
def test_tokens(head):
    index = compiled(f'{head} <a> "x" (<[259-260]> | <[INST]> "y" | <plain>) <eos>')
    assert all(takes(index, A, "x", *end) for end in ([B], [INST], [INST, "y"], [PLAIN]))
    assert not any(takes(index, *each) for each in (["<a>x", B], [A, "x", A], [A, "x"], [A, 1]))
    assert index.guide().allowed_tokens().tolist() == [A]


def test_any_tokens_but_one():
    index = compiled('root ::= <a> !<b>* <b> !<plain>* <plain> "."')
    assert takes(index, A, "hm <b>", B, "<pl", PLAIN, ".")
    assert not takes(index, A, B, PLAIN, PLAIN, ".")


@pytest.mark.parametrize("source", ["root ::= <a> (!<b>)+ <b>", "start: <a> <[^259]>+ <b>"])
def test_some_tokens_but_one(source):
    index = compiled(source)
    assert takes(index, A, "hm", B)
    assert not takes(index, A, B)


def test_grammars_that_xgrammar_and_llguidance_write():
    xgrammar = pytest.importorskip("xgrammar")
    from llguidance.gbnf_to_lark import gbnf_to_lark

    for case in everyday.SCHEMAS[:4]:
        index = compiled(str(xgrammar.Grammar.from_json_schema(case.source)))
        assert [text for text in case.valid + case.invalid if accepts(index, text)] == case.valid
    source, valid, invalid = GBNF[3]
    index = compiled(gbnf_to_lark(source))
    assert [text for text in valid + invalid if accepts(index, text)] == valid


def test_syntax_and_start():
    assert fg.Grammar('// a ::= b\nstart: "::="').syntax == "lark"
    assert fg.Grammar('# a: b\n\nroot\n  ::= ":"').syntax == "gbnf"
    assert accepts(compiled('a: "x"\nb: a a', start="b"), "xx")
    assert fg.Grammar('\ufeffstart: "a"\r\n | "b"\r\n') == fg.Grammar('start: "a"\n | "b"\n')
    with pytest.raises(fg.UsageError, match="syntax"):
        fg.Grammar("", syntax="abnf")
    with pytest.raises(fg.ConstraintError, match="not bytes"):
        fg.Grammar(b"")


@pytest.mark.parametrize(
    ("source", "kind", "place", "words"),
    [
        ("", fg.ConstraintError, (1, 1), "'start' is undefined"),
        ('start: "a"\n  | "b" missing', fg.ConstraintError, (2, 9), "'missing' is undefined"),
        ('root ::= "a"\nunused ::= gone', fg.ConstraintError, (2, 12), "'gone' is undefined"),
        ('start: "a" b\nb: "x" b', fg.UnsatisfiableError, (2, 1), "'b' derives nothing"),
        ("start: a\na: b\nb: a", fg.UnsatisfiableError, (3, 1), "derives nothing"),
        ("start: A\nA: /[^\\s\\S]/", fg.UnsatisfiableError, (2, 1), "derives nothing"),
        ('start: "a"\nstart: "b"', fg.ConstraintError, (2, 1), "defined twice"),
        ('start: ("a"\nb: "b"', fg.ConstraintError, (1, 8), "never closed"),
        ('start: "a")', fg.ConstraintError, (1, 11), "end of the line"),
        ('start "a"', fg.ConstraintError, (1, 7), "expected ':'"),
        ('start: "a\nb: "b"', fg.ConstraintError, (1, 8), "not closed"),
        ("start: /a(/", fg.ConstraintError, (1, 8), "position 1"),
        ("start: /(a)\\1/", fg.UnsupportedError, (1, 8), "back-reference"),
        ("start: A\nA: /\\bif/", fg.UnsupportedError, (2, 1), "text around it"),
        ("start: A\nA: /if(?!ab)/", fg.UnsupportedError, (2, 1), "text around it"),
        ('start: /a(?!b)/ "b"', fg.UnsatisfiableError, (1, 1), "lookaheads"),
        ('start: "a"~3..2', fg.ConstraintError, (1, 11), "minimum"),
        ('start: A\nA: "a" A?', fg.ConstraintError, (2, 8), "uses itself"),
        ("start: A\nA: start", fg.ConstraintError, (2, 4), "cannot use the rule"),
        ("start: A\nA: <a>", fg.UnsupportedError, (2, 1), "part of a terminal"),
        ('start: t{"a", "b"}\nt{x}: x', fg.ConstraintError, (1, 8), "takes 1 arguments"),
        ("%import .secrets.KEY\nstart: KEY", fg.UnsupportedError, (1, 1), "only 'common'"),
        ("%import python.NAME\nstart: NAME", fg.UnsupportedError, (1, 1), "only 'common'"),
        ("%import common.NOPE", fg.ConstraintError, (1, 1), "no 'NOPE'"),
        ("%declare INDENT", fg.UnsupportedError, (1, 1), "%declare"),
        ('%llguidance {"allow_invalid_utf8": true}', fg.UnsupportedError, (1, 1), "invalid_utf8"),
        ("start: %regex {}", fg.ConstraintError, (1, 8), "one key"),
        ("start: %int_ranges {}", fg.UnsupportedError, (1, 8), "%int_ranges cannot"),
        ('start: a & "x"\na: "x"', fg.ConstraintError, (1, 8), "cannot use the rule"),
        ("start: " + "~" * 50_000, fg.LimitError, (1, 136), "max_depth"),
        ("start: " + "[" * 50_000, fg.LimitError, (1, 136), "max_depth"),
        ("start[temperature=3]: /a+/", fg.UnsupportedError, (1, 7), "attributes"),
        ('start: %json {"a":\n  1 x}', fg.ConstraintError, (2, 5), "not JSON"),
        ('start: %json {"type": "txet"}', fg.ConstraintError, (1, 8), "#/type"),
        ("start: <nope>", fg.ConstraintError, (1, 8), "no token <nope>"),
        ("start: <[9999]>", fg.ConstraintError, (1, 8), "range"),
        ('start: <eos> "a"', fg.UnsupportedError, (1, 8), "nothing may follow"),
        ('root ::= "a" (="b"', fg.ConstraintError, (1, 14), "'(' is never closed"),
        ("root ::= [z-a]", fg.ConstraintError, (1, 10), "backwards"),
        ("root ::= [\\d]", fg.ConstraintError, (1, 11), "no escape"),
        ('root ::= Regex("a", flags="m")', fg.UnsupportedError, (1, 10), "flags of Regex"),
        ('root ::= TagDispatch(stop_str=("a"))', fg.UnsupportedError, (1, 10), "'stop_str'"),
        ('root ::= TagDispatch(("a", "b"))', fg.ConstraintError, (1, 10), "a rule's name"),
        ('root ::= TagDispatch(("a", gone))', fg.ConstraintError, (1, 28), "'gone' is undefined"),
        ('root ::= Substring("a" "b")', fg.ConstraintError, (1, 24), "expected ','"),
        ("root ::= Token()", fg.ConstraintError, (1, 10), "needs a token id"),
        ('root[temperature=1] ::= "a"', fg.UnsupportedError, (1, 6), "'temperature'"),
        ('root[lazy] ::= a\na ::= "(" a? ")"', fg.UnsupportedError, (2, 11), "'a' nests"),
        ("start[max_tokens=3]: %json {}", fg.UnsupportedError, (1, 1), "max_tokens"),
        ('start: %lark {\n start: "a" gone }', fg.ConstraintError, (2, 13), "'gone' is undefined"),
        ('start: %lark { start: "a"', fg.ConstraintError, (1, 8), "never closed"),
        ("start: @other", fg.UnsupportedError, (1, 8), "@other must name"),
        ('start: a\na::_: "x"', fg.ConstraintError, (1, 8), "needs a number"),
        ('start: "x" %if true', fg.ConstraintError, (1, 12), "parametric"),
        ('start: a::0\na::_: "x" %if odd(_)', fg.ConstraintError, (2, 15), "'odd' is not among"),
        ('start: a::0\na::_: "x" %if bit_set(64)', fg.ConstraintError, (2, 23), "below 64"),
        ("root ::= 'a'", fg.ConstraintError, (1, 10), "expected a name"),
        ("root ::= " + "(" * 50_000, fg.LimitError, (1, 138), "max_depth"),
        ('start: "a"' + "?" * 50_000, fg.LimitError, (1, 139), "max_depth"),
        ('start: t{"a"}\nt{x}: x | t{u{x, x}}\nu{x, y}: x y', fg.LimitError, (2, 11), "max_depth"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_errors_name_their_place(source, kind, place, words):
    with pytest.raises(kind, match=re.escape(words)) as caught:
        compiled(source)
    assert "line {}, column {}:".format(*place) in str(caught.value)


def doubling(name, n):
    return (
        "".join(f"{name}{i}: {name}{i + 1} {name}{i + 1}\n" for i in range(n)) + f'{name}{n}: "a"'
    )


@pytest.mark.parametrize(
    "source",
    [
        "start: A0\n" + doubling("A", 60),
        "start: A0\n" + "".join(f"A{i}: A{i + 1}\n" for i in range(5000)) + 'A5000: "a"',
        'start: (("a"~1000)~1000)~1000',
        'root ::= [ab]* "a" [ab]{40}',
        "start: /[ab]*a[ab]{40}/",
        "start: %json " + "[" * 1_000_000,
        'start: (a | b)* a (a | b)~40\na: "(" [a] ")"\nb: "[" [b] "]"',
    ],
    ids=range(7),
)
def test_limits(source):
    with pytest.raises(fg.LimitError):
        fg.compile(fg.Grammar(source), WORDS, cache=None, limits=fg.Limits(max_states=50_000))


def test_large_grammars_that_have_small_automata():
    assert compiled("start: a0\n" + doubling("a", 60)).guide().forced_bytes()[:999] == b"a" * 999
    chain = "".join(f'r{i} ::= "a" r{i + 1} | "b"\n' for i in range(1500))
    assert accepts(compiled(f'root ::= r0\n{chain}r1500 ::= "c"'), "a" * 1500 + "c")
    words = " | ".join(f'"w{i}"' for i in range(10_000))
    assert accepts(compiled(f'start: ({words})+\n%ignore " "'), "w9999 w0")


def test_index_file(tmp_path):
    index = compiled('a: "(" a* ")" | %json {"type": "integer"}', start="a")
    index.save(tmp_path / "a.index")
    loaded = fg.Index.load(tmp_path / "a.index", WORDS)
    assert loaded.constraint == index.constraint
    assert accepts(loaded, "((1)2)")


@pytest.mark.parametrize(("syntax", "head"), [("lark", "start:"), ("gbnf", "root ::=")])
def test_simple_items_are_read_as_any_others(syntax, head, monkeypatch):
    def read(source):
        try:
            return repr(READERS[syntax](source, None, Quota()).definitions)
        except fg.ConstraintError as error:
            return str(error)

    pieces = ["a", "b_1", '"x"', '""', " ", " ", " ", "|"] * 4
    pieces += [*"()[]*?i-.:&~\n\t#", "::=", "..", "{2}", "{a}", "->", "(=", "Regex", "true"]
    rng = random.Random(syntax)
    sources = [head + "".join(rng.choices(pieces, k=rng.randint(1, 9))) for _ in range(3000)]
    quickly = list(map(read, sources))
    monkeypatch.setattr(reader, "_SIMPLE_ITEM", re.compile("(?!)"))
    assert quickly == list(map(read, sources))
    assert sum("Definition" in each for each in quickly) > 500
