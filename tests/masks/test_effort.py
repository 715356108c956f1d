"""The mask builder's heuristics change only how much work it does, so these tests count that.

Each bound is about twice today's count, and far below the count without the heuristic.
"""

import pytest

import fsm_guide as fg
from fsm_guide.masks import shared
from fsm_guide.vocabulary.kernels.cursor import NODE_SIZE
from fsm_guide.vocabulary.vocabulary import token_trie

FIELDS = {f"field_{name}": {"type": "string"} for name in "abcdefghijklmnopqrst"}
CALLS = "start: " + " ".join(f'"{n}=" e' for n in range(40))
CALLS += '\ne: /[a-z]+/ | "(" e e ")"\n%ignore " "'
# By heuristic: a constraint that relies on it, and the most effort for each node of the trie.
CASES = {
    "shared scalars": (fg.JsonSchema({"items": {"format": "uri"}, "type": "array"}), 0.15),
    "clones and overlays": (fg.JsonSchema({"properties": FIELDS}), 0.45),
    "likely successors": (fg.Regex(r'[^"]{0,200}'), 0.3),
    "classes of plain subsets": (fg.Regex("".join(f'[^"]*"{n}' for n in range(40))), 3),
    "classes of subsets with frames": (fg.Grammar(CALLS), 2.5),
    "short repeats": (fg.Regex('[^"]{0,6}"' * 10), 22),
    "lookalikes and derived length limits": (
        fg.JsonSchema({"pattern": r"^(\w+ ){9}\w+$", "maxLength": 500}),
        5,
    ),
}


@pytest.mark.parametrize("heuristic", CASES)
def test_the_work_stays_far_below_a_walk_for_each_state(heuristic, tekken, monkeypatch):
    (constraint, most_walks), results, compute = CASES[heuristic], [], shared.compute
    monkeypatch.setattr(shared, "compute", lambda *a: results.append(compute(*a)) or results[-1])
    index = fg.compile(constraint, tekken, cache=None)
    walks = results[-1].effort / (len(token_trie(tekken).nodes) // NODE_SIZE)
    assert walks <= most_walks, (walks, index.n_states, results[-1].n_full_walks)
