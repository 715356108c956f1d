"""A served guide's masks are the tokens that it takes, whichever ids stop the request."""

import logging
import random

import numpy as np
import pytest

import fsm_guide as fg
from fsm_guide.integrations.served import ServedGuide
from fsm_guide.runtime.guide import arena_of

VOCABULARY = fg.Vocabulary([None, None, b"a", b"b", b"ab", b"7", *[None] * 60], [0, 1])
EOS, OTHER_EOS, A, B, AB, SEVEN = range(6)


def served(constraint, stops=None):
    guide = fg.compile(constraint, VOCABULARY, cache=None).guide()
    return ServedGuide(guide, logging.getLogger(__name__), stops)


def allowed(words):
    return np.flatnonzero(np.unpackbits(words.view(np.uint8), bitorder="little")).tolist()


def mask_of(request, width=96):
    request.fill(rows := fg.allocate_bitmask(2, width), 1)
    return allowed(rows[1])


@pytest.mark.parametrize("stops", [None, [EOS], [OTHER_EOS, AB], [EOS, SEVEN, 63, 90]])
def test_masks_and_steps_agree(stops):
    rng = random.Random(0)
    for _ in range(20):
        request, masks, path = served(fg.Regex("(ab|7){1,2}a?"), stops), [], []
        while not request.is_finished:
            masks.append(mask_of(request))
            assert masks[-1] == [token for token in range(96) if request.count_legal([token])]
            ends = set(stops or [EOS, OTHER_EOS])
            found = set(masks[-1]) & {EOS, OTHER_EOS, *ends}
            assert found == (ends if request.guide.is_accepting else set())
            path.append(rng.choice(masks[-1]))
            assert request.take(path[-1])


def test_all_or_nothing_and_nothing_after_the_end():
    request = served(fg.Regex("ab"))
    assert not request.take_all([A, A]) and request.take_all([])
    assert request.count_legal([A, B, EOS, EOS]) == 3 and request.guide.tokens == []
    assert request.take_all([A, B, EOS, A]) and request.is_finished
    assert request.guide.tokens == [A, B, EOS]


def test_logits_narrower_than_the_vocabulary():
    assert mask_of(served(fg.Regex("ab")), width=32) == [A, AB]


def test_a_text_that_needs_a_stop_id_is_refused_and_not_cut_short():
    request = served(fg.Regex("7a"), [EOS, SEVEN])
    assert mask_of(request) == [EOS, SEVEN]
    assert not request.take(EOS) and not request.take(SEVEN)


def test_after_a_failure_even_a_complete_text_is_refused(monkeypatch, caplog):
    request = served(fg.Regex("a*"))
    monkeypatch.setattr("fsm_guide.runtime.guide.MAX_ARENA_BYTES", 0)
    assert not request.take_all([A] * 5000)
    assert isinstance(request.failure, fg.LimitError) and "MiB" in caplog.text
    assert mask_of(request) == [EOS, OTHER_EOS] and not request.take(EOS)
    assert request.propose(8) == []


def test_a_draft_ends_before_any_stop():
    assert served(fg.Regex("ab77")).propose(8) == [AB, SEVEN, SEVEN]
    assert served(fg.Regex("ab77")).propose(2) == [AB, SEVEN]
    assert served(fg.Regex("ab77"), [EOS, SEVEN]).propose(8) == [AB]


@pytest.mark.parametrize("stops", [None, [EOS, SEVEN]])
def test_the_direct_way_agrees_with_the_long_one_while_the_arena_grows(stops):
    torch = pytest.importorskip("torch")
    direct, long = (served(fg.Regex("(ab|7)+"), stops) for _ in range(2))
    bitmask, first_arena = torch.zeros((2, 3), dtype=torch.int32), arena_of(direct.guide)
    for step, token in enumerate([A, A, B, AB] * 1500 + [SEVEN, EOS, A]):
        direct.fill_tensor(bitmask, 1)
        assert step % 97 or allowed(bitmask[1].numpy()) == mask_of(long)
        assert direct.take_all([token]) == long.take(token)
        assert direct.is_finished == long.is_finished
    assert direct.guide.tokens == long.guide.tokens and arena_of(direct.guide) is not first_arena
