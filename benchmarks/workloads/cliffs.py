"""Small grammars that are hard to precompile, and ambiguous ones that are hard to follow.

In the first kind, letters open and close nested rules, so each word leaves a stack of its own.
"""

import json
import random
import string
from collections.abc import Iterable

from benchmarks.cases import Case
from benchmarks.workloads.everyday import PROSE

_WORDS = [word for word in PROSE.lower().split() if word.isascii() and word.isalpha()]
_OPENERS = "do if for while case begin try let with loop when def class match block repeat"
_CLOSERS = "end fi next wend esac stop yrt in done pool then fed ssalc over close until"
_PAIRS = list(zip(_OPENERS.split(), _CLOSERS.split(), strict=True))
_LUA = r"""
root ::= ws block
block ::= (stat ws (";" ws)?)* (last ws)?
last ::= "return" (ws exps)? | "break"
stat ::= vars ws "=" ws exps | call | "do" ws block "end" |
  "while" ws exp ws "do" ws block "end" | "repeat" ws block "until" ws exp |
  "if" ws exp ws "then" ws block ("elseif" ws exp ws "then" ws block)* ("else" ws block)? "end" |
  "for" ws name ws "=" ws exp ws "," ws exp ws ("," ws exp ws)? "do" ws block "end" |
  "for" ws names ws "in" ws exps ws "do" ws block "end" |
  "function" ws name ("." name)* (":" name)? ws body | "local" ws "function" ws name ws body |
  "local" ws names (ws "=" ws exps)? | "goto" ws name | "::" name "::"
vars ::= var (ws "," ws var)*
var ::= name | prefix ws "[" ws exp ws "]" | prefix "." name
names ::= name (ws "," ws name)*
exps ::= exp (ws "," ws exp)*
exp ::= (unary ws)* simple (ws binary ws (unary ws)* simple)*
simple ::= "nil" | "false" | "true" | number | string | "..." | "function" ws body | prefix | table
prefix ::= var | call | "(" ws exp ws ")"
call ::= prefix ws args | prefix ":" name ws args
args ::= "(" ws (exps ws)? ")" | table | string
body ::= "(" ws (names (ws "," ws "...")? ws | "..." ws)? ")" ws block "end"
table ::= "{" ws (field ws ([,;] ws field ws)* ([,;] ws)?)? "}"
field ::= "[" ws exp ws "]" ws "=" ws exp | name ws "=" ws exp | exp
binary ::= [-+*/^%<>] | ".." | "<=" | ">=" | "==" | "~=" | "and" | "or"
unary ::= "-" | "not" | "#"
name ::= [a-zA-Z_] [a-zA-Z0-9_]*
number ::= [0-9]+ ("." [0-9]+)? ([eE] [-+]? [0-9]+)?
string ::= "\"" ([^"\\\n] | "\\" [^\n])* "\"" | "'" ([^'\\\n] | "\\" [^\n])* "'"
ws ::= [ \t\n]*
"""
_LUA_PROGRAM = """local function search(items, key)
  local low, high = 1, #items
  while low <= high do
    local middle = math.floor((low + high) / 2)
    if items[middle] == key then return middle
    elseif items[middle] < key then low = middle + 1
    else high = middle - 1 end
  end
  return nil
end
for index, word in ipairs({"apple", "cherry"}) do print(index, search(words, word)) end
"""
_PYTHON_PROGRAM = """def search(items, key):
    low, high = 0, len(items) - 1  # Both are included.
    while low <= high:
        middle = (low + high) // 2
        if items[middle] == key:
            return middle
        elif items[middle] < key:
            low = middle + 1
        else:
            high = middle - 1
    raise KeyError("There is no such item")
"""


def _case(name: str, rules: str, text: str) -> Case:
    source = json.dumps({"text": rules, "syntax": "gbnf"})
    return Case(name, "grammar", source, [text], [text + "\x01"])


def _either(options: Iterable[str]) -> str:
    return " | ".join(options)


def _letters(n: int) -> str:
    return "".join(_WORDS * n)[:n]


def _blocks(gap: str) -> str:
    rng = random.Random(0)
    blocks = [(rng.sample(_PAIRS, 2), rng.sample(_WORDS, 2)) for _ in range(12)]
    return "".join(gap.join((a, x, c, y, d, b, "")) for ((a, b), (c, d)), (x, y) in blocks)


def cliffs() -> list[Case]:
    """Return the grammars whose masks are hard to compute."""
    text, lower = _letters(120), string.ascii_lowercase
    mirror = _either(f'"{c}" root "{c}"' for c in lower + "ABCDEF")
    cased = _either(f'"{c}" root "{c.upper()}"' for c in lower)
    keywords = _either(f'"{a}" root "{b}"' for a, b in _PAIRS)
    spaced = _either(f'"{a}" " "? root "{b}" " "?' for a, b in _PAIRS)
    tags = _either(f'"<{w}>" root "</{w}>" | "{w}" root "/{w}"' for w in _OPENERS.split())
    return [
        _case("a mirror of 32 letters", f'root ::= {mirror} | "#"', f"{text}#{text[::-1]}"),
        _case("Lua with optional blanks", _LUA, _LUA_PROGRAM),
        _case("16 pairs of keywords", f"root ::= ([a-z]+ | {keywords})*", _blocks("")),
        _case("those with optional blanks", f'root ::= ([a-z]+ " "? | {spaced})*', _blocks(" ")),
        _case("letters as brackets", f"root ::= ({cased})*", text + text[::-1].upper()),
        _case("tags in free text", f"root ::= ([a-z ] | {tags})*", f"<do>if {text} /if</do>"),
        _case("prefix notation", 'root ::= [a-m] root root | [n-z] root | "."', "anb..o."),
        _case("counted letters", 'root ::= [^#] root [0-9] | "#"', f"{text}#{'12' * 60}"),
        _case(
            "vowels that open",
            'root ::= ([aeiou] root [b-df-hj-np-tv-z] | [a-z] | " ")*',
            " ".join(_WORDS[:30]),
        ),
    ]


def python(rules: str) -> Case:
    """Return the case of a Lark grammar of Python, which starts with the rule `start`."""
    source = json.dumps({"text": rules, "syntax": "lark", "indent": 4})
    return Case("Python with indent=4", "grammar", source, [_PYTHON_PROGRAM], ["if x:\npass\n"])


def ambiguous() -> list[Case]:
    """Return the grammars whose texts have very many parses."""
    dangling = 'root ::= "if x then " root (" else " root)? | "go"'
    sums = 'root ::= root "+" root | root "*" root | "(" root ")" | [0-9]'
    return [
        _case("an even number of letters", 'root ::= [a-z] root [a-z] | ""', _letters(700)),
        _case("a dangling else", dangling, "if x then if x then go else " * 1000 + "go"),
        _case("sums without precedence", sums, "1+2*" * 100 + "3"),
        _case("any bracketing", 'root ::= root root | [a-z] | " "', " ".join(_WORDS[:40])),
    ]
