"""Past a counted effort, states store no mask. Everything works in them as it does elsewhere."""

import pickle
import random

import numpy as np
import pytest
from naive import accepts, assert_mask_is_walk, check_every_configuration
from test_masks import COMPLETE, SCHEMAS, SMALL
from test_scan import CONSTRAINTS, bushy_vocabulary, check_walks

import fsm_guide as fg
from fsm_guide.index import contents_of
from fsm_guide.limits import mask_effort
from fsm_guide.masks import shared
from fsm_guide.storage.index_file import encode

NONE, SOME = fg.Limits(max_mask_share=1e-12), fg.Limits(max_mask_share=6e-5)
KEYWORDS, VOCABULARY = CONSTRAINTS["keywords"], bushy_vocabulary(0)
MIRROR = fg.Grammar("root ::= " + "".join(f'"{c}" root "{c}" | ' for c in "aeinorst l") + '"#"')


def compiled(constraint, vocabulary, limits):
    return fg.compile(constraint, vocabulary, cache=None, limits=limits)


def test_a_higher_limit_leaves_fewer_states_lazy():
    counts = [compiled(KEYWORDS, VOCABULARY, each).n_lazy_states for each in (NONE, SOME, None)]
    assert counts[0] > counts[1] > counts[2] == 0
    longer = fg.Limits(max_seconds=1e6, max_mask_share=SOME.max_mask_share)
    assert compiled(KEYWORDS, VOCABULARY, longer).n_lazy_states == 0


@pytest.mark.parametrize("limits", [NONE, SOME], ids=["all", "some"])
@pytest.mark.parametrize("name", CONSTRAINTS)
def test_masks_equal_the_walk(name, limits):
    check_walks(compiled(CONSTRAINTS[name], VOCABULARY, limits), random.Random(name), 2, 12)


@pytest.mark.parametrize("vocabulary", [COMPLETE, SMALL], ids=["complete", "small"])
@pytest.mark.parametrize("name", ["pattern and length", "counted keys", "unique", "forks"])
def test_registers_and_trackers_hold(name, vocabulary):
    index = compiled(fg.JsonSchema(SCHEMAS[name]), vocabulary, NONE)
    assert index.n_lazy_states and check_every_configuration(index, 3) > 3


@pytest.mark.parametrize(
    ("constraint", "text"),
    [
        (MIRROR, "a lone star#rats enol a"),  # Its subsets overflow the DFA again and again.
        (fg.JsonSchema({"items": {"maxLength": 9}, "uniqueItems": True}), '["red", "red wine"]'),
        (fg.Grammar('start: x "~"\nx[max_tokens=4]: /[^~]*/'), "So it is here~"),
    ],
)
def test_real_tokens_meet_the_same_masks(tekken, constraint, text):
    vocabulary = fg.Vocabulary(tekken.tokens[:30_000], tekken.eos_token_ids)
    lazy, stored = (compiled(constraint, vocabulary, each).guide() for each in (NONE, None))
    assert lazy.index.n_lazy_states and not stored.index.n_lazy_states
    for token in vocabulary.encode(text):
        assert np.array_equal(lazy.allowed_tokens(), stored.allowed_tokens())
        if not stored.validate_tokens([token]):
            break
        lazy.advance(token), stored.advance(token)


@pytest.mark.parametrize(
    "pattern",
    [
        r'([^"\\]|\\.)*"x',
        r"[^'\n]+'[^`]*",  # Its first state is not the one that loops.
        r"(..)*",
        r"[^é]*é",  # The rest take only some plain text.
        r"[^\u4e2d]*",
        r"[ -~]*",
        r"[^/]*/[0-9]",
        r".{0,5}",
    ],
)
def test_plain_text_is_taken_whole_only_where_all_of_it_is_allowed(tekken, pattern):
    broken = [b"a\xc3", b"a\xc3b", b"\xa9a", b"a\xed\xa0\x80", b"a\xe0\x80", b"a\x7f", b"a\xf5"]
    vocabulary = fg.Vocabulary([*tekken.tokens[:4000], *broken], tekken.eos_token_ids)
    guide = compiled(fg.Regex(pattern), vocabulary, NONE).guide()
    for token in (b"a", b"\xc3", b"\xa0", b"'"):
        if (token_id := vocabulary.tokens.index(token)) not in assert_mask_is_walk(guide):
            break
        guide.advance(token_id)


def test_a_large_automaton_may_take_more_effort(monkeypatch):
    rng, results, compute = random.Random(0), [], shared.compute
    schema = fg.JsonSchema({"properties": {rng.randbytes(25).hex(): {} for _ in range(1600)}})
    monkeypatch.setattr(shared, "compute", lambda *a: results.append(compute(*a)) or results[-1])
    assert fg.compile(schema, COMPLETE, cache=None).n_states > 80_000
    share = results[-1].effort / mask_effort(fg.Limits(max_mask_share=1))
    for part, is_lazy in ((0.6, False), (0.2, True)):
        limits = fg.Limits(max_mask_share=part * share)
        assert (
            bool(fg.compile(schema, COMPLETE, cache=None, limits=limits).n_lazy_states) == is_lazy
        )


def test_budgets_drafts_and_batches_agree():
    rng, found = random.Random(0), []
    for limits in (NONE, None):
        index, rows = compiled(KEYWORDS, VOCABULARY, limits), []
        guides = [index.guide(max_tokens=6), *(index.guide() for _ in range(9))]
        bitmask = fg.allocate_bitmask(len(guides), len(VOCABULARY))
        rng.seed(0)
        for _ in range(6):
            fg.fill_bitmasks(guides, bitmask)
            rows.append(bitmask.copy())
            tokens = [int(rng.choice(guide.allowed_tokens())) for guide in guides]
            rows += guides[1].fill_draft(bitmask, tokens[1:]), bitmask.copy()
            fg.advance_guides(guides, tokens)
        assert guides[0].is_finished
        found.append([row.tolist() for row in rows])
    assert found[0] == found[1]


def test_a_lazy_index_is_reproducible_and_can_be_stored(tmp_path):
    index = compiled(KEYWORDS, VOCABULARY, SOME)
    before = encode(contents_of(index))
    check_walks(index, random.Random(1), 1, 10)
    compiled(MIRROR, VOCABULARY, None)
    assert encode(contents_of(index)) == before
    assert encode(contents_of(compiled(KEYWORDS, VOCABULARY, SOME))) == before
    index.save(tmp_path / "index")
    for copy in (fg.Index.load(tmp_path / "index", VOCABULARY), pickle.loads(pickle.dumps(index))):
        assert copy.n_lazy_states == index.n_lazy_states
        assert_mask_is_walk(copy.guide())


def test_the_cache_serves_a_lazy_index_only_under_its_own_limits(tmp_path):
    def fetched(limits):
        index = fg.compile(KEYWORDS, VOCABULARY, cache=tmp_path, limits=limits)
        return index.from_cache, bool(index.n_lazy_states)

    assert [fetched(each) for each in (NONE, NONE, SOME, None, NONE)] == [
        (False, True), (True, True), (False, True), (False, False), (True, False),
    ]  # fmt: skip


def test_a_bundle_made_again_under_higher_limits_has_all_masks(tmp_path):
    for limits in (NONE, None):
        bundle = fg.compile_many(
            {"it": KEYWORDS}, VOCABULARY, output=tmp_path / "all", limits=limits
        )
        assert bool(bundle["it"].n_lazy_states) == (limits is NONE)


def test_masks_that_pass_the_memory_are_left_out(tekken):
    text = "abcdefghijklmnopqrstuvwxyz"
    pattern = "".join(f"[^{a}{b}]*{a}" for a in text for b in "eta ")
    index = compiled(fg.Regex(pattern), tekken, fg.Limits(max_memory=2**20))
    assert index.n_lazy_states and accepts(index, "".join(4 * letter for letter in text))
