"""Random context-free grammars, in both syntaxes, and their languages by brute force.

An expression is a string (a literal), an int (a rule), or an operator with its operands.
"""

LITERALS = ["a", "a", "b", "b", "ab", "(", ")"]
_LARK = {"*": "({})*", "+": "({})+", "?": "[{}]", "2": "({})~1..2"}
_GBNF = {"*": "({})*", "+": "({})+", "?": "({})?", "2": "({}){{1,2}}"}


def random_rules(rng):
    """Return a list of rules, each a list of alternatives, of which every one can finish."""
    n_rules = rng.randint(1, 4)

    def item(depth):
        roll = rng.random()
        if roll < 0.4:
            return rng.choice(LITERALS)
        if roll < 0.8 or not depth:
            return rng.randrange(n_rules)
        if roll < 0.86:
            return ("seq", "(", item(depth - 1), ")")
        if roll < 0.9:
            return ("or", item(depth - 1), item(depth - 1))
        return (rng.choice("*+?2"), item(depth - 1))

    def alternative():
        return ("seq", *(item(2) for _ in range(rng.choice([0, 1, 1, 2, 2, 3, 3, 4]))))

    while True:
        rules = [[alternative() for _ in range(rng.randint(1, 3))] for _ in range(n_rules)]
        if all(beginnings(rules, 0)):
            return rules


def written(rules, syntax):
    repeats, colon, start = (_LARK, ":", "start") if syntax == "lark" else (_GBNF, " ::=", "root")

    def text(item):
        if not isinstance(item, tuple):
            return f"r{item}" if isinstance(item, int) else f'"{item}"'
        operator, *parts = item
        if operator in repeats:
            return repeats[operator].format(text(parts[0]))
        return (
            (" " if operator == "seq" else " | ")
            .join(map(text, parts))
            .join(("", "") if operator == "seq" else "()")
        )

    lines = [f"r{i}{colon} " + " | ".join(map(text, rule)) for i, rule in enumerate(rules)]
    return "\n".join([f"{start}{colon} r0", *lines, ""])


def beginnings(rules, n):
    """Return, per rule, the first `n` characters of each of its texts."""
    found = [set() for _ in rules]

    def joined(left, right):
        cut = [{b[:length] for b in right} for length in range(n + 1)]
        return {a + b for a in left for b in cut[n - len(a)]}

    def of(item):
        if not isinstance(item, tuple):
            return found[item] if isinstance(item, int) else {item[:n]}
        operator, *parts = item
        if operator == "or":
            return set().union(*map(of, parts))
        if operator == "seq":
            texts = {""}
            for part in parts:
                texts = joined(texts, of(part))
            return texts
        once = texts = of(parts[0])
        for _ in range({"?": 0, "2": 1}.get(operator, n)):
            texts = texts | joined(texts, once)
        return texts | {""} if operator in "*?" else texts

    while (grown := [of(("or", *rule)) for rule in rules]) != found:
        found = grown
    return found
