"""What is kept between compiles saves work, stays small, and changes no index."""

import numpy as np
import pytest
from naive import accepts, assert_mask_is_walk, toy_vocabulary

import fsm_guide as fg
from fsm_guide.limits import Quota
from fsm_guide.regex import memo

VOCABULARY = toy_vocabulary('{"', '":', '": 1', '-a":', "x-", 'é"', '1":"', "12", "\\n")
SCHEMA = {
    "properties": {"x-a": {"minimum": 3, "maximum": 77}, "b": {"pattern": "^a+b", "maxLength": 9}},
    "patternProperties": {"^x-": {"type": "number"}, "^[0-9]+$": {"type": "string"}},
}


@pytest.fixture(autouse=True)
def empty_memo():
    memo._MEMO.clear()


def index_of(schema, **options):
    return fg.compile(fg.JsonSchema(schema), VOCABULARY, cache=None, **options)


def test_a_second_compile_builds_nothing_and_gives_the_same_index():
    first, kept = index_of(SCHEMA), dict(memo._MEMO)
    second = index_of(SCHEMA)
    assert kept and memo._MEMO.keys() == kept.keys()
    assert np.array_equal(first._program.code, second._program.code)


def test_masks_inside_the_keys_of_an_open_object():
    guide = index_of(SCHEMA).guide()
    for byte in '{"x-a":4,"x-aé\\n":1,"12":"","12x":0,"":0}'.encode():
        assert_mask_is_walk(guide)
        guide.advance(VOCABULARY.tokens.index(bytes([byte])))
    assert guide.is_accepting


def test_an_int_and_the_float_that_equals_it_are_kept_apart():
    assert accepts(index_of({"type": "integer", "minimum": 2**70}), str(2**70))
    assert not accepts(index_of({"type": "integer", "maximum": float(2**70)}), str(2**70))
    assert accepts(index_of({"type": "integer", "maximum": 2**70}), str(2**70))


def test_limits_hold_for_what_was_built_under_wider_ones():
    schema = {"type": "string", "pattern": "^[ab]*a[ab]{6}$"}
    index_of(schema)
    with pytest.raises(fg.LimitError, match="^#/pattern"):
        index_of(schema, limits=fg.Limits(max_states=50))


def test_its_size_is_capped():
    def table(size, _number, _quota):
        return np.zeros(size, np.uint8)

    for number in range(100):
        memo.remembered(table, (200_000, number), Quota())
    memo.remembered(table, (2**20, 0), Quota())
    sizes = [result.nbytes for result, _ in memo._MEMO.values()]
    assert set(sizes) == {200_000} and sum(sizes) < 8 * 2**20
