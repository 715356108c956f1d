"""Fuzz `Grammar`: python -m tests.fuzz.grammar --minutes 10

Random rules are compared with their language by brute force, and random terminals with `re`.
Damaged grammars have no oracle, but they too must give exact masks, none of them empty.
"""

import random
import re
import sys
from pathlib import Path
from typing import Any, NamedTuple

import fsm_guide as fg
from tests.fuzz.texts import LIMITS, WORDS, damaged, main, walk
from tests.naive import accepts
from tests.random_grammars import beginnings, random_rules, written
from tests.random_patterns import all_texts, random_pattern

_EXAMPLES = Path(__file__).parents[2] / "examples" / "grammars"
_SEEDS = [
    *((_EXAMPLES / name).read_text() for name in ("arithmetic.lark", "json.lark")),
    'start: list{A, ","} [b]\nlist{x, s}: x (s x)*\nA: "a".."c"~1..2\n?b.2: "(" b? ")" -> c\n',
    '%import common (INT, WS)\n%import common.CNAME -> N\n%ignore WS\nstart: N "if"i INT | start N',
    'start: (h "(" %json {"type": "array"} ")")* T\nh[lazy]: T "ab"\nT: /(.|\\n)*/\n%extend T: "b"',
    '%llguidance {"ignore_once": true}\n%ignore / {1,2}/\nstart: <t> K{1,3} <[97-99]> <eos>?\n'
    'K: /[a-c]+/ & ~("ab" | S)\nS: /".*?(?<!\\\\)"/s',
    'root ::= (item ws)+ | <t> (!<t>)* <t>\nitem ::= "(" root? ")" | [^()\\x00-\\x1f]{1,3} (="a")\n'
    'ws ::= | " " ws | Regex("a|b") .  # Why.',
    'start: (A{2,40} "(" | Q)* r\nA: /[ab]/\nQ: %regex {"substring_words": "a b"}\nr: /.{0,50}/',
    'start: (/a(?!b)/ | /b\\b/ | "(" start ")" | r)+\nr[max_tokens=3]: /<(a>|[^>])+?>/',
]
_INDENTED = (
    'start: t+\nt: ("if" | N) ["(" N* ")"] _NL [_INDENT t+ _DEDENT]\nN: /[a-z]+/\n'
    '_NL: /(\\n *)+/\n%ignore " "\n%declare _INDENT _DEDENT'
)
_PIECES = r"""
    " ' / \ ( ) [ ] { } < > | * + ? ~ ~2 {2} {0} {1,} {,300} & ! : ::= , . .. - ^ # // % -> i é 😀
    "" "a" "(" ")" "ab" /a*/ /b+?/ /a$/ /(?=a)/ /\b/ [ab] [] [^] start root a A r0 r1 _ <t> <eos>
    <[0]> <[1]> <[^5]>* !<t>* %ignore %import %json %override %extend {} true [lazy] \x \ud800 \n
""".split()  # noqa: SIM905
_PIECES += [" ", " ", "\n", "\r", "\0", "\ud800", '\n%ignore " "\n', "\n%ignore /a*/\n", " | "]


class Case(NamedTuple):
    source: str
    rules: Any = None  # As `random_rules` gives them.
    patterns: Any = None  # What the terminal must match, must not match, and what follows it.
    indent: int | None = None


def make(rng):
    roll = rng.random()
    if roll < 0.15:
        patterns = [random_pattern(rng, 3, [], [""], None) for _ in range(3)]
        patterns = [re.sub(r"(?<=[*}])\?", "", each) for each in patterns]  # None is lazy.
        return Case("start: A /{2}/\nA: /{0}/ & ~/{1}/".format(*patterns), patterns=patterns)
    if roll < 0.25:
        return Case(damaged(rng, _INDENTED, [*_PIECES, " _NL ", " _INDENT ", " t "]), indent=1)
    if roll < 0.6:
        return Case(damaged(rng, rng.choice(_SEEDS), _PIECES))
    rules = random_rules(rng)
    source = written(rules, rng.choice(["lark", "gbnf"]))
    return Case(source, rules) if roll < 0.75 else Case(damaged(rng, source, _PIECES))


def _expected(case):
    """Return some texts, and those of them that the grammar derives."""
    if case.rules:
        texts = all_texts("ab()", 4)
        return texts, beginnings(case.rules, 5)[0].intersection(texts)
    if not case.patterns:
        return [], set()
    texts = all_texts("ab \n", 3)
    must, must_not, tails = ({t for t in texts if re.fullmatch(p, t)} for p in case.patterns)
    return texts, {head + tail for head in must - must_not for tail in tails}.intersection(texts)


def check(case):
    texts, expected = _expected(case)
    try:
        index = fg.compile(
            fg.Grammar(case.source, indent=case.indent), WORDS, cache=None, limits=LIMITS
        )
    except fg.ConstraintError as error:
        is_limit = isinstance(error, fg.LimitError)
        assert is_limit or not expected, "the grammar is well formed"
        assert is_limit or ", column " in str(error), "the error names no place"
        raise
    assert {text for text in texts if accepts(index, text)} == expected
    assert list(walk(index, random.Random(ascii(case.source)), 10))


if __name__ == "__main__":
    sys.exit(main(make, check))
