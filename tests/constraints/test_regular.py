"""`Regex`, `Choice` and `Fsm` from end to end, and their flat token-level view."""

import itertools
import re

import interegular
import pytest
from naive import accepts, toy_vocabulary

import fsm_guide as fg

TOY = toy_vocabulary("ab", "ba", "aab", "é", "éa", b"a\xc3")
TEXTS = ["".join(chars) for n in range(5) for chars in itertools.product("abé", repeat=n)]


def index_of(constraint):
    return fg.compile(constraint, TOY, cache=None)


def accepted(index):
    return [text for text in TEXTS if accepts(index, text)]


@pytest.mark.parametrize("pattern", ["a*b", "(ab|é)+", "[^a]{2,3}", "", "(?i)É.?", "(?!ab).*"])
def test_a_regex_matches_as_re_does(pattern):
    assert accepted(index_of(fg.Regex(pattern))) == [t for t in TEXTS if re.fullmatch(pattern, t)]


def test_choices_are_plain_text():
    index = index_of(fg.Choice(["", "a", "aé", "a", "a*"]))
    assert accepted(index) == ["", "a", "aé"] and accepts(index, "a*")


@pytest.mark.parametrize("choices", ["ab", [], [1], ["\ud800"], None])
def test_bad_choices(choices):
    with pytest.raises(fg.ConstraintError):
        fg.Choice(choices)


def test_an_interegular_automaton_keeps_its_algebra_and_survives_a_file(tmp_path):
    first, second = (interegular.parse_pattern(p).to_fsm() for p in ("[^b]*b?", ".*aa.*"))
    index_of(fg.Fsm(first - second)).save(tmp_path / "index")
    loaded = fg.Index.load(tmp_path / "index", TOY)
    expected = [text for text in TEXTS if first.accepts(text) and not second.accepts(text)]
    assert accepted(loaded) == accepted(index_of(loaded.constraint)) == expected


@pytest.mark.parametrize("pattern", ["a*b", "(ab|é)+a?", "[ab]{3}"])
def test_the_flat_view_is_what_guides_do(pattern):
    index = index_of(fg.Regex(pattern))
    fsm, guides = index.fsm, {index.fsm.start: index.guide()}
    pending = [fsm.start]
    for state in pending:
        guide = guides[state]
        allowed = guide.allowed_tokens().tolist()
        assert fsm.allowed_tokens(state).tolist() == allowed
        assert fsm.is_accepting(state) == guide.is_accepting
        for token in range(len(TOY)):
            following = fsm.next_state(state, token)
            assert (following is not None) == (token in allowed)
            if following is not None and following not in guides:
                guides[following] = guide.fork()
                guides[following].advance(token)
                pending.append(following)
    assert sorted(guides) == list(fsm.states)


def test_misuse_of_the_flat_view():
    fsm = index_of(fg.Regex("a")).fsm
    with pytest.raises(fg.UsageError, match="must lie in"):
        fsm.allowed_tokens(len(fsm.states))
    with pytest.raises(fg.TokenError):
        fsm.next_state(0, len(TOY))
    with pytest.raises(fg.UsageError, match="no flat view"):
        _ = index_of(fg.JsonSchema({})).fsm
