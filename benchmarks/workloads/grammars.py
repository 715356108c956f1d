"""The grammars of examples/grammars, each with programs as a model would write them."""

import json
from pathlib import Path

from benchmarks.cases import Case, spell
from benchmarks.workloads import everyday

_FOLDER = Path(__file__).parents[2] / "examples" / "grammars"

_FORMULAS = [
    "price * quantity * (1 + tax_rate / 100) - discount",
    "(-b + sqrt(b ^ 2 - 4 * a * c)) / (2 * a)",
    "principal * (1 + rate / 12) ^ (12 * years) + payment * ((1 + rate / 12) ^ months - 1)",
    "exp(-(x - mean) ^ 2 / (2 * sigma ^ 2)) / (sigma * sqrt(2 * 3.14159))",
    "max(0, min(score * 1.25 + bonus(level, 3), 100)) - penalty/2",
    "2*radius*asin(sqrt(sin((lat2-lat1)/2)^2+cos(lat1)*cos(lat2)*sin((lon2-lon1)/2)^2))",
]
_QUERIES = [
    "SELECT name, email FROM customers WHERE country = 'Norway' AND age >= 18 ORDER BY name;",
    """SELECT c.name, COUNT(*) AS orders, SUM(o.total) AS revenue
FROM customers AS c
LEFT JOIN orders AS o ON o.customer_id = c.id
WHERE o.placed BETWEEN '2024-01-01' AND '2024-12-31' AND o.status <> 'cancelled'
GROUP BY c.name HAVING SUM(o.total) > 1000
ORDER BY revenue DESC LIMIT 20;""",
    """SELECT DISTINCT title, price * (1 - discount / 100) AS net
FROM products
WHERE category_id IN (SELECT id FROM categories WHERE name LIKE '%garden%')
  AND (stock > 0 OR restock_date IS NOT NULL)
ORDER BY net ASC, title;""",
    """SELECT department, AVG(salary) AS mean
FROM (SELECT department, salary FROM staff WHERE NOT grade IN (1, 2, 3)) AS senior
GROUP BY department;""",
]
_PROGRAMS = [
    """int search(int *items, int length, int key) {
    // Returns the position of key in a sorted array, or -1.
    int low = 0;
    int high = length - 1;
    while (low <= high) {
        int middle = low + (high - low) / 2;
        if (items[middle] == key) {
            return middle;
        } else if (items[middle] < key) {
            low = middle + 1;
        } else {
            high = middle - 1;
        }
    }
    return -1;
}
""",
    """int counts[256];

void tally(char *text) {
    for (int i = 0; text[i] != 0; i++) {
        counts[text[i]] += 1;  // One more of this byte.
    }
}

int main(int argc, char **argv) {
    if (argc < 2 || !argv[1]) {
        printf("usage: %s TEXT\\n", argv[0]);
        return 1;
    }
    tally(argv[1]);
    for (int byte = 0; byte < 256; byte++) {
        if (counts[byte] > 0 && is_printable(byte))
            printf("%c occurs %d times\\n", byte, counts[byte]);
    }
    return 0;
}
""",
]


def cases() -> list[Case]:
    values = [json.loads(case.valid[0]) for case in everyday.SCHEMAS[:8]]
    documents = [*map(spell, values[:4]), *(json.dumps(value, indent=2) for value in values[4:])]
    texts = {
        "arithmetic": (_FORMULAS, ["(a + b", "a + * b", "f(a,)"]),
        "json": (documents, ['{"a": [1, 2}', "[1,]", '{"a": 01}']),
        "sql": (_QUERIES, ["SELECT FROM t;", "SELECT a FROM t WHERE (a = 1;", "SELECT a FROM t"]),
        "c": (_PROGRAMS, ["int f() { return 1 }", "int f() { if (a) { b; }", "int 1x;"]),
    }
    return [
        Case(name, "lark", (_FOLDER / f"{name}.lark").read_text(encoding="utf-8"), valid, invalid)
        for name, (valid, invalid) in texts.items()
    ]
