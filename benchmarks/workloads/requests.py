"""Constraints that are made for one request, so that their compile is never shared."""

import json
import random
import string

from benchmarks.cases import Case
from benchmarks.workloads import everyday
from benchmarks.workloads.scaled import random_name

_SELECT = r"""
order_T: " ORDER BY " column_T (" ASC" | " DESC")?
query_T: "SELECT " item_T (", " item_T)* " FROM NAME" (" WHERE " test_T)? order_T? limit? ";"
item_T: column_T | AGGREGATE "(" column_T ")"
test_T: term_T ((" AND " | " OR ") term_T)*
term_T: column_T COMPARISON (NUMBER | STRING | column_T) | "(" test_T ")"
"""
_TERMINALS = r"""
limit: " LIMIT " NUMBER
AGGREGATE: "COUNT" | "SUM" | "AVG" | "MIN" | "MAX"
COMPARISON: " = " | " <> " | " < " | " > " | " LIKE "
NUMBER: /[0-9]+/
STRING: /'[^'\n]*'/
"""


def sql(n_tables: int, n_columns: int, seed: int) -> Case:
    """Return the queries over a made-up database, each of which names only its table's columns."""
    rng = random.Random(seed)
    tables = {
        random_name(rng): [random_name(rng) for _ in range(n_columns)] for _ in range(n_tables)
    }
    lines = ["start: " + " | ".join(f"query_{name}" for name in tables), _TERMINALS]
    for name, columns in tables.items():
        lines.append(_SELECT.replace("_T", f"_{name}").replace("NAME", name))
        lines.append(f"column_{name}: " + " | ".join(map(json.dumps, columns)))
    (table, (a, b, *_)), (_, (stranger, *_)) = rng.sample(sorted(tables.items()), 2)
    valid = [
        f"SELECT {a}, SUM({b}) FROM {table} WHERE ({a} > 10 OR {b} LIKE 'Oslo%') AND {a} <> {b};",
        f"SELECT {b} FROM {table} ORDER BY {a} DESC LIMIT 20;",
    ]
    invalid = [f"SELECT {stranger} FROM {table};", f"SELECT {a} FROM {table} WHERE ({a} = 1;"]
    return Case(f"sql-{seed}", "lark", "\n".join(lines), valid, invalid)


def repeats(bound: int) -> list[Case]:
    """Return a line of at most `bound` characters, and at most `bound` words."""
    line = (everyday.PROSE.replace("\n", " ") * bound)[:bound]
    words = " ".join(random.Random(bound).choices(("some", "plain", "words"), k=bound))
    in_words = f'start: (WORD " ")~0..{bound - 1} WORD\nWORD: /[a-z]+/'
    return [
        Case(f"line-{bound}", "regex", rf"[^\n]{{0,{bound}}}", [line], [line + "x"]),
        Case(f"words-{bound}", "lark", in_words, [words], [words + " more"]),
    ]


def quote(n_words: int, seed: int) -> Case:
    """Return the runs of a made-up document's words. As in prose, a few words are very common."""
    rng = random.Random(seed)
    known = ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(2, 9))) for _ in range(1500)]
    words = rng.choices(known, [1 / rank for rank in range(1, len(known) + 1)], k=n_words)
    valid = [" ".join(words[start : start + 30]) for start in rng.sample(range(n_words), 3)]
    return Case(f"quote-{seed}", "quote", " ".join(words), valid, [valid[0] + " Unheard"])
