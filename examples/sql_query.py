"""Let a model write SQL in a subset that names only the tables and columns of one database.

Run it with `python examples/sql_query.py "a question"`. The first run downloads the model (270 MB).
"""

import contextlib
import sqlite3
import sys
from typing import Any

import fsm_guide as fg
from fsm_guide.integrations.transformers import generate

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TABLE = "CREATE TABLE planets (name TEXT, moons INTEGER, radius_km INTEGER)"
PLANETS = [("Mercury", 0, 2440), ("Venus", 0, 6052), ("Earth", 1, 6371), ("Mars", 2, 3390)]

QUERY = fg.Grammar(r"""
start: "SELECT " columns " FROM planets" [" WHERE " condition] [order] [limit] ";"
columns: "*" | "COUNT(*)" | COLUMN (", " COLUMN)~0..2
order: " ORDER BY " COLUMN [" ASC" | " DESC"]
limit: " LIMIT " NUMBER

condition: test ((" AND " | " OR ") test)~0..3
test: "name" (" = " | " <> ") STRING
    | ("moons" | "radius_km") COMPARISON NUMBER
    | "(" condition ")"

COLUMN: "name" | "moons" | "radius_km"
COMPARISON: " = " | " <> " | " < " | " <= " | " > " | " >= "
NUMBER: /[0-9]{1,6}/
STRING: /'[A-Za-z ]{1,20}'/
""")


def write_query(model: Any, tokenizer: Any, question: str) -> str:
    message = f"{TABLE};\n\nWrite one SQL query that answers this question: {question}"
    return generate(model, tokenizer, message, QUERY, max_tokens=60, do_sample=False).text


def run_query(query: str) -> list[tuple[Any, ...]]:
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        database.execute(TABLE)
        database.executemany("INSERT INTO planets VALUES (?, ?, ?)", PLANETS)
        return database.execute(query).fetchall()


def main() -> None:
    import transformers

    question = " ".join(sys.argv[1:]) or "Which planets have more than 0 moons?"
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL).float()
    query = write_query(model, transformers.AutoTokenizer.from_pretrained(MODEL), question)
    print(f"> {question}\n{query}", *run_query(query), sep="\n")


if __name__ == "__main__":
    main()
