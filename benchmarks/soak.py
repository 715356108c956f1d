"""Prints a process's memory over a million steps and ten thousand distinct compiles, with Tekken.

    python -m benchmarks.soak

The exit status is 1 if the second half of either adds more than 5 MB.
"""

import sys
import tempfile
from collections.abc import Callable

import psutil

import fsm_guide as fg
from benchmarks.bundle import tekken

N_PARTS = 10
MOST_GROWTH = 5e6


def schema(n: int) -> fg.JsonSchema:
    properties = {
        f"name{n}": {"type": "string", "maxLength": 20 + n},
        "code": {"type": "string", "pattern": f"^{n}-[0-9]{{2}}$"},
        "sizes": {"type": "array", "items": {"type": "integer", "maximum": 100 + n}},
    }
    return fg.JsonSchema({"type": "object", "properties": properties}, extra_keys=False)


def is_flat(label: str, work: Callable[[int], None]) -> bool:
    sizes: list[int] = []
    for part in range(N_PARTS):
        work(part)
        sizes.append(psutil.Process().memory_info().rss)
    print(f"{label}, MB after each tenth:", *(f"{size / 1e6:.1f}" for size in sizes), flush=True)
    return sizes[-1] - sizes[N_PARTS // 2 - 1] <= MOST_GROWTH


def main() -> int:
    vocabulary = tekken()
    index, bitmask = fg.compile(schema(0), vocabulary, cache=None), fg.allocate_bitmask(1, 2**17)
    text = f'{{"name0": "Ada", "code": "0-12", "sizes": {list(range(100))}}}'
    tokens = vocabulary.encode(text)[:100]

    def step(_part: int) -> None:
        for _ in range(1000):
            guide = index.guide()
            for token in tokens:
                guide.fill_bitmask(bitmask)
                guide.advance(token)

    def compile_more(part: int) -> None:
        for n in range(1000 * part, 1000 * part + 1000):
            fg.compile(schema(n), vocabulary, cache=cache).guide().fill_bitmask(bitmask)

    with tempfile.TemporaryDirectory() as cache:
        flat = [is_flat("1,000,000 steps", step), is_flat("10,000 compiles", compile_more)]
    return not all(flat)


if __name__ == "__main__":
    sys.exit(main())
