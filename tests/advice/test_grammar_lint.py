"""What `check_grammar` finds, and that endless whitespace is what a guide really allows."""

import pytest
from naive import toy_vocabulary
from typer.testing import CliRunner

import fsm_guide as fg
from fsm_guide.cli.app import app

BYTES = toy_vocabulary()
TYPOS = 'start: exprr NUMBER\n  | term "+" zzz exprr\nexpr: "x"\nTERM: "y"\n%import common.WS'


def found(source, **options):
    return [(each.pointer, each.rule) for each in fg.check_grammar(source, **options)]


def test_every_undefined_name_comes_with_a_suggestion():
    findings = fg.check_grammar(TYPOS, ignore="unused-rule")
    assert [(each.pointer, each.fix) for each in findings] == [
        ("L1C8", "Write 'expr', or define it"),
        ("L1C14", "Add '%import common.NUMBER'"),
        ("L2C5", "Write 'TERM', or define it"),
        ("L2C14", "Define it, or for plain text use quotes"),
    ]
    with pytest.raises(fg.ConstraintError) as caught:
        fg.compile(fg.Grammar(TYPOS), BYTES, cache=None)
    assert all(f"{each.message}. {each.fix}." in str(caught.value) for each in findings)
    assert "At line 2, column 14: 'zzz'" in str(caught.value)


def test_an_error_lists_only_so_many_names():
    source = "root ::= " + " ".join(f"n{number}" for number in range(50))
    with pytest.raises(fg.ConstraintError, match="30 more names"):
        fg.compile(fg.Grammar(source), BYTES, cache=None)
    assert len(found(source)) == 50


def test_unused_rules():
    source = 'start: t{A}\nt{x}: x\nA: B\nB: "b"\nc: d\nd: c | E\nE: "e"\nC: "#"\n%ignore C'
    assert found(source) == [(f"L{line}C1", "unused-rule") for line in (5, 6, 7)]
    assert len(found(fg.Grammar(source, start="c"))) == 4


@pytest.mark.parametrize(
    ("source", "line"),
    [
        ('start: "a" "b"\n%ignore " "', 2),
        ('start: "a" "b"\n%import common.WS\n%ignore WS', 3),
        ('start: "a" "b"\n%ignore / +/\n%llguidance {"ignore_once": true}', 2),
        ('start: "a" "b"\n%ignore W\nW: / +/\n%llguidance {"ignore_once": true}', 3),
        ('start: "a" "b"\n%ignore / {1,9}/\n%llguidance {"ignore_once": true}', None),
        ('start: "a" "b"\n%ignore /#.*/', None),
        ('start: "a" B\nB: /\\s*b/', 2),
        ('start: "a" (c? end)*\nc: "c"\nend: ";" | " "', 1),
        ('start: "a" (" " "b")* " "{0,9}', None),
        ('root ::= "a" ws\nws ::= [ \\t\\n]*', 2),
        ('root ::= "a" ws\nws ::= ([ \\t\\n] ws)?', 2),
        ('root ::= "a" ws\nws ::= ws " " | ""', 2),
        ('root ::= "a" ws\nws ::= " " more | ""\nmore ::= ws', 2),
        ('root ::= "a" | "a" " " root', None),
    ],
)
def test_endless_whitespace(source, line):
    assert found(source) == [(f"L{line}C1", "endless-whitespace")] * bool(line)
    tokens = BYTES.encode("a" + " " * 100)
    guide = fg.compile(fg.Grammar(source), BYTES, cache=None).guide()
    assert (guide.validate_tokens(tokens) == len(tokens)) == bool(line)


@pytest.mark.parametrize("source", ['start: /"[^"]*"/', "start: /(.|\\n)*/", "root ::= [a-z ]+"])
def test_free_text_is_no_whitespace(source):
    assert found(source) == []


def test_a_grammar_is_compiled_whatever_tokens_it_names():
    assert found("start: <think> <[^7]>* </think> <[INST]> <[128010]>") == []
    with pytest.raises(fg.UnsatisfiableError):
        found('start: "a" start')


def test_the_command(tmp_path):
    (path := tmp_path / "a.lark").write_text(TYPOS)
    result = CliRunner().invoke(app, ["check", str(path)])
    assert result.exit_code == 1
    assert f"{path}#L1C8: 'exprr' is undefined. Write 'expr', or define it. [undef" in result.output
    assert result.output.count("\n") == 6
