"""A draft's masks equal those of guides that are led to each node token by token."""

import random
import threading

import numpy as np
import pytest
from naive import after, toy_vocabulary

import fsm_guide as fg
from fsm_guide.runtime import guide as guide_module
from fsm_guide.runtime.guide import arena_of
from fsm_guide.runtime.kernels.records import CLAIMED, TOP

TOY = toy_vocabulary("ab", '{"', '":', "],", "[[", "]]", '","', "</t>", "aaaaaaaa")
EOS = 0
A, B = TOY.encode("a") + TOY.encode("b")
AMBIGUOUS = fg.Grammar('root ::= "a" root "b" | "a" root "c" | "a" root | "x"')
OBJECT = {"additionalProperties": {"type": "array", "items": {"maxLength": 2}, "maxItems": 2}}
TEXT = {"type": "tag", "begin": "[[", "content": {"type": "any_text", "max_tokens": 2}, "end": "]]"}
CASES = {
    "counted": (fg.StructuralTag({"format": TEXT}), None),
    "regex": (fg.Regex("(ab|c){0,3}"), None),
    "schema": (fg.JsonSchema({"type": "object", **OBJECT}), None),
    "ambiguous": (AMBIGUOUS, None),
    "budget": (fg.Regex("[abc]*x{2}"), 7),
    "cap": (fg.Reasoning(fg.Regex("a+"), end="</t>", max_tokens=3), None),
}


def index_of(constraint):
    return fg.compile(constraint, TOY, cache=None)


def allowed(words):
    return np.flatnonzero(np.unpackbits(words.view(np.uint8), bitorder="little")).tolist()


def random_draft(guide, rng, n_nodes):
    """Return tokens, parents, and for the guide and each node its own guide; None if illegal."""
    tokens, parents, guides = [], [], [guide.fork()]
    for node in range(n_nodes):
        parent = rng.choice([node - 1, rng.randrange(-1, node)])
        above = guides[parent + 1]
        legal = above.allowed_tokens().tolist() if above else []
        wild = [EOS, A, -1, len(TOY), 2**40, rng.randrange(len(TOY))]
        token = rng.choice(legal if legal and rng.random() < 0.85 else wild)
        guides.append(above.fork() if token in legal else None)
        if guides[-1]:
            guides[-1].advance(token)
        tokens.append(token)
        parents.append(parent)
    return tokens, parents, guides


@pytest.mark.parametrize("case", CASES)
def test_trees(case):
    constraint, budget = CASES[case]
    index, rng = index_of(constraint), random.Random(case)
    for n_nodes in (0, 3, 9, 30):
        guide = index.guide(budget)
        for _ in range(4):
            tokens, parents, guides = random_draft(guide, rng, n_nodes)
            before = guide.tokens, guide.allowed_tokens().tolist(), arena_of(guide)[TOP]
            bitmask = fg.allocate_bitmask(n_nodes + 4, len(TOY) + 40)
            is_legal = guide.fill_draft(bitmask, tokens, parents, row=2)
            assert is_legal.tolist() == [each is not None for each in guides[1:]]
            expected = [each.allowed_tokens().tolist() if each else [EOS] for each in guides]
            assert [allowed(words) for words in bitmask[2:-1]] == expected
            assert (bitmask[[0, 1, -1]] == -1).all()
            assert (guide.tokens, guide.allowed_tokens().tolist(), arena_of(guide)[TOP]) == before
            guide.advance(rng.choice(before[1]))


def test_a_chain_in_tensors():
    torch = pytest.importorskip("torch")
    bitmask = torch.from_numpy(fg.allocate_bitmask(5, len(TOY)))
    is_legal = index_of(fg.Regex("ab?")).guide().fill_draft(bitmask, torch.tensor([A, B, B, EOS]))
    assert is_legal.tolist() == [True, True, False, False]
    assert [allowed(words) for words in bitmask.numpy()[1:]] == [[EOS, B], [EOS], [EOS], [EOS]]


def test_a_arena_grows_for_a_draft_and_a_limit_leaves_the_guide_as_it_was(monkeypatch):
    guide, draft = after(index_of(fg.Regex("a*")), "a"), [A] * 5000
    bitmask = fg.allocate_bitmask(5001, len(TOY))
    with monkeypatch.context() as patch, pytest.raises(fg.LimitError):
        patch.setattr(guide_module, "MAX_ARENA_BYTES", 0)
        guide.fill_draft(bitmask, draft)
    assert guide.fill_draft(bitmask, draft).all()
    assert guide.tokens == [A] and allowed(bitmask[-1]) == guide.allowed_tokens().tolist()


def test_other_threads_run_meanwhile_but_cannot_use_the_guide():
    guide, bitmask = index_of(fg.Regex("a*")).guide(), fg.allocate_bitmask(20_001, len(TOY))
    guide.fill_draft(bitmask, draft := [A] * 20_000)  # Now its arena is large enough.
    is_refused = threading.Event()

    def fill():
        for _ in range(2000):
            if not is_refused.is_set():
                guide.fill_draft(bitmask, draft)

    (thread := threading.Thread(target=fill)).start()
    while thread.is_alive():
        try:
            assert guide.tokens == []  # Never those of the draft.
            guide.rollback(0)
        except fg.UsageError:
            is_refused.set()
    assert is_refused.is_set() and not arena_of(guide)[CLAIMED] and guide.tokens == []


@pytest.mark.parametrize(
    ("tokens", "parents", "row", "why"),
    [
        ([A, B], [-1, 1], 0, r"parents\[1\] is 1"),
        ([A, B], [-2, 0], 0, r"parents\[0\] is -2"),
        ([A, B], [-1], 0, "2 token_ids, but 1 parents"),
        ([1.0], None, 0, "token_ids must be"),
        (np.zeros((1, 2), int), None, 0, "token_ids must be"),
        (A, None, 0, "token_ids must be"),
        ([A], [2**70], 0, "parents must be"),
        ([A, B, A], None, 0, "needs 4 rows"),
        ([A, B], None, 1, "needs 3 rows"),
        ([A], None, -1, "needs 2 rows"),
    ],
)
def test_bad_drafts(tokens, parents, row, why):
    bitmask = fg.allocate_bitmask(3, len(TOY))
    with pytest.raises((fg.UsageError, fg.BitmaskError), match=why):
        index_of(fg.Regex("ab")).guide().fill_draft(bitmask, tokens, parents, row=row)
    assert (bitmask == -1).all()
