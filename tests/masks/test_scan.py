"""Scans share work between places, and their masks still equal a token-by-token walk."""

import random
from pathlib import Path

import pytest
from naive import assert_mask_is_walk, toy_vocabulary

import fsm_guide as fg
from fsm_guide.masks import compute, shared

GRAMMARS = Path(__file__).parents[2] / "examples" / "grammars"
# Words that are alike but for a few letters, or for what may follow them.
CONSTRAINTS = {
    "places": fg.Grammar(r'start: W "(" W ")" W "," /[a-y]+/ "." /[a-zé]+/ ";"' + "\nW: /[a-z]+/"),
    "keywords": fg.Grammar(
        'start: (e ";")+\ne: W | "ab" e "baz" | e "abba" e | "(" e ")"\nW: /[a-zé]+/\n%ignore " "'
    ),
    "no gaps": fg.Grammar('start: e "z" e\ne: /[a-y]+/ | "(" e ")" e | e "ab" e "bé"'),
    "exits in words": fg.Grammar('start: (e "ba" | e ",")+\ne: /[a-z]{2,}/ | "(" e e ")"'),
    "short repeat": fg.Regex(r"[^,]{0,9},[a-z]{3,7}\.[a-zé]{0,5}"),
    "long repeat": fg.Regex(r"[^,]{30,44},[a-z ]{0,40}"),
    "late difference": fg.Regex(r"[a-z]{26}[a-y]*,[a-z]{26}[b-z]*,[a-z]{5}[a-y]*,[a-z]{5}[b-z]*"),
    "parity": fg.Regex(r"([a-z]{2})+,([a-z]{3})+;([a-z]{2})+[a-z]\."),
    "in a schema": fg.JsonSchema(
        {"type": "array", "items": {"type": "string", "pattern": "^[a-zé]{2,8}$", "minLength": 4}}
    ),
}


def bushy_vocabulary(seed):
    """Return bushy subtrees of letters, some very tall, with equal tokens and with punctuation."""
    rng = random.Random(seed)

    def word(longest):
        return "".join(rng.choices("abzé", (4, 4, 1, 1), k=rng.randint(1, longest)))

    words = [rng.choice(["", "", " ", "(", ","]) + word(7) for _ in range(900)]
    words += [word(3) + rng.choice('(),.;"') + word(2)[1:] for _ in range(60)]
    words += ["zb" + word(34) for _ in range(40)]
    return toy_vocabulary(*words, *(text.encode()[:-1] for text in words[:200] if text[1:]))


def check_walks(index, rng, n_walks, n_steps):
    for _ in range(n_walks):
        guide = index.guide()
        for _ in range(n_steps):
            allowed = [token for token in assert_mask_is_walk(guide) if token > 1]
            if not allowed:
                break
            # Each first byte has the same chance, or a walk would seldom leave a word.
            by_start = {index.vocabulary.tokens[t][0]: t for t in rng.sample(allowed, len(allowed))}
            marks = [token for byte, token in by_start.items() if byte in b'(),.;" ']
            guide.advance(rng.choice(marks if marks and rng.random() < 0.3 else allowed))


@pytest.mark.parametrize("name", CONSTRAINTS)
def test_masks_equal_the_walk(name):
    index = fg.compile(CONSTRAINTS[name], bushy_vocabulary(name), cache=None)
    check_walks(index, random.Random(name), 4, 25)


@pytest.mark.parametrize(
    ("tables", "falls_back"),
    [
        ({"memos": 300, "memo_slots": 16, "misses": 8, "queue": 2}, False),
        ({"subset_keys": 2**14 + 100}, True),
        ({"subset_arena": 150}, True),
        ({"listed": 2}, False),
    ],
)
def test_full_tables_change_no_mask(tables, falls_back, monkeypatch):
    new_workspace, compute_masks, results = compute._new_workspace, shared.compute, []

    def cramped(vocabulary):
        work = new_workspace(vocabulary)
        work.zeros(**tables)
        return work

    monkeypatch.setattr(compute, "_new_workspace", cramped)
    monkeypatch.setattr(
        shared, "compute", lambda *a: results.append(compute_masks(*a)) or results[-1]
    )
    index = fg.compile(CONSTRAINTS["keywords"], bushy_vocabulary(0), cache=None)
    assert bool(results[-1].n_full_walks) == falls_back
    check_walks(index, random.Random(0), 3, 20)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c", 'int main() { // Say it.\n  if (ready) puts("größer"); return items[0]; }'),
        ("sql", "SELECT name, COUNT(*) FROM staff WHERE city LIKE 'Os%' ORDER BY name;"),
    ],
)
def test_a_language_with_real_tokens(tekken, name, text):
    vocabulary = fg.Vocabulary(tekken.tokens[:5000], tekken.eos_token_ids)
    grammar = fg.Grammar((GRAMMARS / f"{name}.lark").read_text(encoding="utf-8"))
    guide = fg.compile(grammar, vocabulary, cache=None).guide()
    for position, byte in enumerate(text.encode()):
        if position % 2:
            assert_mask_is_walk(guide)
        guide.advance(vocabulary.tokens.index(bytes([byte])))
    assert guide.is_accepting


@pytest.mark.parametrize(
    "pattern",
    [
        r'[^"]*"\S+ [^\u2028m]*m',
        r"(?u)\S{1,300}\s[^é😀]{40,200}😀[^,]*",
        r"[a-z€]*,[.-\uffff]{0,3000},.{2,150}",
        r"[^,]{30,500},[^,]{3,101},",
    ],
)
def test_subtrees_are_taken_whole_only_if_every_token_fits(pattern):
    rng = random.Random(pattern)
    pieces = [char.encode() for char in 'aaabmz ,"é€\u2028\u3000中😀']
    pieces += [b"\x80", b"\xe2", b"\xe0\x80", b"\xed\xa0", b"\xf4\x90", b"\xc1", b"\xf0\x9f"]
    weights = [8] * (len(pieces) - 7) + [1] * 7
    words = [b"".join(rng.choices(pieces, weights, k=rng.randint(1, 5))) for _ in range(1500)]
    words += [b"aaz" + word[:-1] for word in words[:300]]
    check_walks(fg.compile(fg.Regex(pattern), toy_vocabulary(*words), cache=None), rng, 3, 40)
