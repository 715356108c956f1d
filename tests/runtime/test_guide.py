"""What a guide does, alone and in a batch, with good input and with bad."""

import copy
import pickle
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from naive import after, toy_vocabulary

import fsm_guide as fg

TOY = toy_vocabulary("ab", '{"', '":', "],", "[[", "]]")
EOS, SPECIAL = 0, 1
A, B, C = TOY.encode("a") + TOY.encode("b") + TOY.encode("c")
N_WORDS = (len(TOY) + 31) // 32


def as_tensor(values):
    return pytest.importorskip("torch").as_tensor(values)


def index_of(constraint, vocabulary=TOY):
    return fg.compile(constraint, vocabulary, cache=None)


def view(guide):
    return guide.tokens, guide.allowed_tokens().tolist(), guide.is_accepting, guide.is_finished


def replayed(index, tokens):
    guide = index.guide()
    for token in tokens:
        guide.advance(token)
    return guide


def test_every_eos_is_allowed_where_the_text_may_end_and_nothing_else_after_it():
    vocabulary = fg.Vocabulary([None, b"a", None, None], eos_token_ids=[0, 3])
    guide = index_of(fg.Regex("a+"), vocabulary).guide()
    assert view(guide) == ([], [1], False, False)
    guide.advance(1)
    assert view(guide) == ([1], [0, 1, 3], True, False)
    guide.advance(3)
    guide.advance(0)
    assert view(guide) == ([1, 3, 0], [0, 3], True, True)
    with pytest.raises(fg.TokenError, match="after EOS"):
        guide.advance(1)
    guide.rollback(2)
    assert view(guide) == ([1], [0, 1, 3], True, False)


@pytest.mark.parametrize(
    "token", [C, EOS, SPECIAL, -1, len(TOY), 2**31, 2**64, 2**64 + B, 1.0, "b", None, True]
)
def test_a_bad_token_raises_and_leaves_the_guide_as_it_was(token):
    guide = after(index_of(fg.Regex("ab")), "a")
    before = view(guide)
    with pytest.raises(fg.TokenError):
        guide.advance(token)
    assert guide.validate_tokens([token]) == 0
    assert view(guide) == before


@pytest.mark.parametrize("wrap", [np.int32, np.int64, np.uint16, as_tensor])
def test_token_ids_of_other_libraries(wrap):
    guide = index_of(fg.Regex("ab")).guide()
    guide.advance(wrap(A))
    assert guide.tokens == [A]


@pytest.mark.parametrize("seed", range(4))
def test_rollback_fork_and_validation_equal_a_replay(seed):
    rng, index = random.Random(seed), index_of(fg.JsonSchema({"type": "array"}))
    guides = [index.guide()]
    for _ in range(300):
        guide, roll = rng.choice(guides), rng.random()
        if roll < 0.75:
            guide.advance(rng.choice(guide.allowed_tokens().tolist()))
        elif roll < 0.85:
            guide.rollback(rng.randint(0, min(3, len(guide.tokens))))
        elif roll < 0.87:
            guides.append(rng.choice([fg.Guide.fork, copy.copy, copy.deepcopy])(guide))
        else:
            draft = [rng.randrange(len(TOY)) for _ in range(3)]
            n = guide.validate_tokens(draft)
            ahead = replayed(index, guide.tokens + draft[:n])
            assert n == 3 or draft[n] not in ahead.allowed_tokens()
        assert view(guide) == view(replayed(index, guide.tokens))


def test_a_deep_text_outgrows_the_first_arena_and_rolls_back():
    guide = index_of(fg.JsonSchema({})).guide()
    start = view(guide)
    for token in TOY.encode("[" * 20_000 + "]" * 20_000):
        guide.advance(token)
    assert guide.allowed_tokens().tolist() == [EOS]
    guide.reset()
    assert view(guide) == start


@pytest.mark.parametrize("n", [2, -1, 0.5, None])
def test_a_bad_rollback(n):
    guide = after(index_of(fg.Regex("a+")), "a")
    with pytest.raises(fg.UsageError):
        guide.rollback(n)
    assert guide.tokens == [A]


@pytest.mark.parametrize(
    ("pattern", "text", "forced"),
    [
        ("abc+d", "", b"abc"),
        ("abc+d", "abc", b""),
        ("ab?", "a", b""),
        ("x(é|è)", "", b"x\xc3"),
        ("a{1000}", "a", b"a" * 999),
    ],
)
def test_forced_bytes(pattern, text, forced):
    assert after(index_of(fg.Regex(pattern)), text).forced_bytes() == forced


def test_a_guide_outlives_its_index_and_stays_in_its_process():
    guide = index_of(fg.Regex("ab"), toy_vocabulary()).guide()
    assert guide.allowed_tokens().tolist() == [A]
    with pytest.raises(fg.UsageError, match="replay"):
        pickle.dumps(guide)


@pytest.mark.parametrize("wrap", [np.asarray, as_tensor, lambda rows: rows[::-1]])
def test_a_fill_writes_its_row_alone_and_forbids_ids_past_the_vocabulary(wrap):
    bitmask = wrap(fg.allocate_bitmask(3, len(TOY) + 100))
    index_of(fg.Regex("a")).guide().fill_bitmask(bitmask, 1)
    expected = np.full(bitmask.shape, -1, np.int32)
    expected[1] = 0
    expected[1, A // 32] = 1 << A % 32
    assert np.array_equal(np.asarray(bitmask), expected)


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    ("bitmask", "row"),
    [
        (np.zeros((1, N_WORDS - 1), np.int32), 0),
        (np.zeros((1, N_WORDS), np.int64), 0),
        (np.zeros((1, N_WORDS), np.float32), 0),
        (np.zeros(N_WORDS, np.int32), 0),
        (np.zeros((1, 2 * N_WORDS), np.int32)[:, ::2], 0),
        (read_only(np.zeros((1, N_WORDS), np.int32)), 0),
        ([[0] * N_WORDS], 0),
        *[(np.zeros((1, N_WORDS), np.int32), row) for row in (1, -1, 2**70, 0.0, None)],
    ],
)
def test_a_bad_bitmask_is_refused_and_not_written(bitmask, row):
    with pytest.raises(fg.BitmaskError):
        index_of(fg.Regex(".*")).guide().fill_bitmask(bitmask, row)
    assert not np.any(bitmask)


def test_a_batch_equals_its_guides_one_by_one():
    rng = random.Random(0)
    indexes = [index_of(fg.JsonSchema({"type": "array"})), index_of(fg.Regex("[ab]*c")), None]
    batch, singles = ([index and index.guide() for index in indexes * 2] for _ in range(2))
    bitmask = fg.allocate_bitmask(7, len(TOY))
    for _ in range(600):
        bitmask[:] = 5
        fg.fill_bitmasks(batch, bitmask)
        expected, tokens = fg.allocate_bitmask(7, len(TOY)), [SPECIAL] * 6
        expected[6] = 5
        for row, guide in enumerate(singles):
            if guide:
                guide.fill_bitmask(expected, row)
                tokens[row] = rng.choice(guide.allowed_tokens().tolist())
                guide.advance(tokens[row])
        assert np.array_equal(bitmask, expected)
        fg.advance_guides(batch, rng.choice([list, np.array, as_tensor])(tokens))


def test_a_batch_advance_that_fails_moves_no_guide():
    guides = [index_of(fg.Regex(pattern)).guide() for pattern in ("a", "b", "a")]
    with pytest.raises(fg.TokenError, match="row 1"):
        fg.advance_guides(guides, [A, A, A])
    assert [guide.tokens for guide in guides] == [[], [], []]


def test_bad_batches():
    index = index_of(fg.Regex("a+"))
    guide = index.guide()
    with pytest.raises(fg.BitmaskError, match="2 guides"):
        fg.fill_bitmasks([guide, None], fg.allocate_bitmask(1, len(TOY)))
    with pytest.raises(fg.BitmaskError, match="needs"):
        fg.fill_bitmasks([guide], fg.allocate_bitmask(1, 32))
    with pytest.raises(fg.UsageError, match=r"guides\[0\] is a Index"):
        fg.fill_bitmasks([index], fg.allocate_bitmask(1, len(TOY)))
    for tokens in ([A, A], [1.5], A):
        with pytest.raises(fg.UsageError, match="one for each guide"):
            fg.advance_guides([guide], tokens)


def test_threads_compile_for_one_vocabulary_and_share_an_index():
    schemas = [{"type": "array", "items": {"maxLength": n}} for n in range(4)]
    shared = index_of(fg.JsonSchema({}))

    def walk(seed):
        rng, seen = random.Random(seed), []
        guides = [shared.guide(), index_of(fg.JsonSchema(schemas[seed % 4])).guide()]
        bitmask = fg.allocate_bitmask(2, len(TOY))
        for _ in range(100):
            fg.fill_bitmasks(guides, bitmask)
            seen.append(bitmask.tobytes())
            fg.advance_guides(guides, [rng.choice(guide.allowed_tokens()) for guide in guides])
        return seen

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(walk, range(16))) == list(map(walk, range(16)))
