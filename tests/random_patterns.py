"""Random regexes, well formed or not, and texts to try them on."""

import itertools
import re

PIECES = r"""
    a b A 1 0 8 - , : < > = ! # _ é 😀 . ^ $ | * + ? { } [ ] [ ] [^ ( ) ( ) (?: (? (?= (?<! (?i)
    (?i: (?-i: (?P<n> (?<n> (?# {2} {1,2} {,2} {2,1} \ \\ \d \W \b \B \x \x41 \u \u0041 \u{41} \c
    \p{L} \p{ \N \0 \1 \Z \- \] (?x)
""".split()  # noqa: SIM905
RUST_SPELLING = re.compile(r"\\[pP]|\\[xuU]\{|\\z|\(\?<[^=!]")
SETS = ["a", "a", "b", "b", " ", r"\n", ".", "[ab]", "[^a]", r"\w", r"\W", r"\s"]
REPEATS = ["*", "+", "?", "*?", "{2}", "{0,2}", "{1,4}", "{2,}", "{0,5}", "{2,5}?"]


def all_texts(alphabet, longest):
    return ["".join(t) for n in range(longest + 1) for t in itertools.product(alphabet, repeat=n)]


def random_pattern(rng, depth, anchors, groups, behind, empty_loops=True):
    """`behind` makes the body of a lookbehind, from a function that makes any pattern."""

    def part():
        return random_pattern(rng, depth - 1, anchors, groups, behind, empty_loops)

    roll = rng.random()
    if depth == 0 or roll < 0.1:
        return rng.choice(anchors if anchors and rng.random() < 0.25 else SETS)
    if roll < 0.45:
        return part() + part()
    if roll < 0.6:
        return f"(?:{part()}|{part() if rng.random() < 0.8 else ''})"
    if roll < 0.8:
        body = part()
        if not empty_loops and body not in SETS:
            body += rng.choice(SETS)
        return f"(?:{body}){rng.choice(REPEATS)}"
    if roll < 0.93 or not behind:
        return f"({rng.choice(groups)}{part()})"
    return f"(?<{rng.choice('=!')}{behind(part)})"


def random_python(rng):
    def fixed_width(part):
        return rng.choice(SETS) + rng.choice(["", "a", r"\b", f"(?={part()})", f"(?!{part()})"])

    anchors = ["^", "$", r"\A", r"\Z", r"\b", r"\B"]
    groups = ["", "?=", "?!", "?=", "?!", "?i:", "?m:", "?s:"]
    return rng.choice(["", "", "(?m)"]) + random_pattern(rng, 4, anchors, groups, fixed_width)


def random_ecma(rng):
    groups = ["", "?=", "?!", "?=", "?!", "?i:", "?m:", "?s:"]
    # regress runs out of memory on nested repeats of the empty text, such as ((.|){0,5}){0,2}$.
    anchors = ["^", "$", r"\b", r"\B"]
    body = random_pattern(rng, 3, anchors, groups, lambda part: part(), empty_loops=False)
    return rng.choice(["", "^"]) + body + rng.choice(["", "$"])


def scrambled(rng):
    return "".join(rng.choices([*PIECES, " ", "\n"], k=rng.randint(1, 6)))
