"""With `indent`, a grammar takes what Lark does behind its `Indenter`."""

import random
from importlib.resources import files

import lark
import pytest
from lark.indenter import DedentError, PythonIndenter
from naive import accepts, after, assert_mask_is_walk, toy_vocabulary
from random_patterns import all_texts

import fsm_guide as fg
from fsm_guide.grammar.indentation import MAX_LEVELS

WORDS = toy_vocabulary(
    *[":\n", ")\n", "\n\n", "\n ", "    ", "   ", " x", "x", "if", " if", " in", "else", "def "],
    *["pass", "for ", "not", "**", " = ", "()", '""', "1.", "0x", "lambda", "return", "None"],
    singles=[bytes([byte]) for byte in (*b"\t\n", *range(32, 127))],
)
TREE = r"""
start: tree+
tree: NAME ["(" NAME* ")"] _NEWLINE [_INDENT tree+ _DEDENT]
NAME: /[a-z]+/
_NEWLINE: /(\n *)+/
%ignore " "
%declare _INDENT _DEDENT
"""
PROGRAM = '''\
import os  # why

@cache
def f(x, *rest,
      y=[1, 0x1f,  # more
  2.5e3]):
    """Does "it"."""
    for _ in x:

        if not x and y: pass
        elif x in {'a': 1}:
            while x:
                x -= 1
          # an aside
        else:
            return lambda: \\
  x ** 2
    match x:
        case [1, *_]:
            print(f"{x}", "")
class A: pass
'''


def compiled(source, **options):
    return fg.compile(fg.Grammar(source, **options), WORDS, cache=None)


def parser_of(source, start):
    parser = lark.Lark(source, parser="lalr", postlex=PythonIndenter(), start=start)

    def parses(text):
        try:
            parser.parse(text)
        except (lark.UnexpectedInput, DedentError, AssertionError):  # The last: too many ")".
            return False
        return True

    return parses


@pytest.fixture(scope="module")
def python():
    source = (files("lark") / "grammars/python.lark").read_text()
    return compiled(source, start="file_input", indent=4), parser_of(source, "file_input")


def test_every_short_tree():
    index, parses = compiled(TREE, indent=2), parser_of(TREE, "start")
    for depths in all_texts("0123", 4):
        text = "a\n" + "".join("  " * int(depth) + "b\n" for depth in depths)
        steps = [int(b) - int(a) for a, b in zip(f"0{depths}", depths, strict=False)]
        assert accepts(index, text) == (max(steps, default=0) <= 1), text
        assert parses(text) or not accepts(index, text)
    for text in all_texts("a \n()", 4):
        assert parses(f"a{text}\n") or not accepts(index, f"a{text}\n"), text
    assert accepts(index, "a(\n b\n\n     c\n)\n \n  d\n")


def test_a_line_may_begin_with_a_letter_that_can_open_a_comment():
    source = TREE.replace(r"/(\n *)+/", r"(/\n */ | /r'[a-z]*'/)+")
    index, parses = compiled(source, indent=1), parser_of(source, "start")
    assert accepts(index, "r\n ra\n r\nr\n") and accepts(index, "a\n r'x'\n r\n")
    for text in all_texts("r \n'", 4):
        assert parses(f"a\n{text}\n") or not accepts(index, f"a\n{text}\n"), text


def test_the_deepest_level_leaves_no_dead_end():
    index = compiled(TREE, indent=1)
    lines = "".join(" " * depth + "a\n" for depth in range(MAX_LEVELS + 1))
    assert accepts(index, lines)
    assert not accepts(index, lines + " " * (MAX_LEVELS + 1) + "a\n")
    assert assert_mask_is_walk(after(index, lines + " " * (MAX_LEVELS + 1)))


def test_a_python_program(python):
    index, parses = python
    assert accepts(index, PROGRAM) and parses(PROGRAM)
    for text in ["if = 1\n", "ifx: y: pass\n", "if x:\npass\n", "x\n    y\n", "x = 1 +\n2\n", "x"]:
        assert not accepts(index, text) and not parses(text), text


def test_random_walks_through_python_parse(python):
    index, parses = python
    rng, n_finished = random.Random(0), 0
    for _ in range(50):
        cut = rng.randrange(len(PROGRAM))
        guide = after(index, PROGRAM[:cut])
        for step in range(6):
            allowed = guide.allowed_tokens().tolist() if step else assert_mask_is_walk(guide)
            guide.advance(rng.choice([token for token in allowed if token]))
            for rest in ("\n", ")\n", ": x\n", PROGRAM[cut:]):
                tokens = [*WORDS.encode(rest), 0]
                if guide.validate_tokens(tokens) == len(tokens):
                    assert parses(text := WORDS.decode(guide.tokens).decode() + rest), text
                    n_finished += 1
    assert n_finished > 70


@pytest.mark.parametrize(
    ("source", "indent", "kind", "words"),
    [
        (TREE, None, fg.UnsupportedError, "line 7, column 1: %declare needs"),
        ('start: "a"', 4, fg.ConstraintError, "must have '%declare"),
        (
            TREE.replace("(\\n *)+", "\\n+"),
            4,
            fg.ConstraintError,
            "line 5, column 1: _NEWLINE must",
        ),
        (TREE.replace('"("', "open") + 'open: "("', 4, fg.UnsupportedError, "close each bracket"),
        (TREE.replace("+ _DEDENT", ""), 4, fg.UnsupportedError, "line 3, column 1"),
        (TREE.replace("start: ", "start: _INDENT "), 4, fg.UnsatisfiableError, "derives nothing"),
        (TREE + "%extend NAME: _INDENT", 4, fg.ConstraintError, "has no text"),
        (TREE, 0, fg.UsageError, "indent is 0"),
        (TREE, True, fg.UsageError, "indent is True"),
    ],
    ids=range(9),
)
def test_errors(source, indent, kind, words):
    with pytest.raises(kind, match=words):
        compiled(source, indent=indent)


def test_the_indent_is_stored(tmp_path):
    compiled(TREE, indent=2).save(tmp_path / "tree.index")
    loaded = fg.Index.load(tmp_path / "tree.index", WORDS)
    assert loaded.constraint == fg.Grammar(TREE, indent=2) != fg.Grammar(TREE, indent=4)
