"""The automaton of a document's quotes, beside a list of them all."""

import random

import pytest

from fsm_guide.errors import LimitError
from fsm_guide.limits import Limits, Quota
from fsm_guide.regex.analysis import strings
from fsm_guide.regex.substring import substring_language


@pytest.mark.parametrize("pool", ["ab", "aé😀", ["a", "aa", "ab", "b", "", "bab"], ["x", "\ud800"]])
@pytest.mark.parametrize("allow_empty", [False, True])
def test_language_is_every_run_of_chunks(pool, allow_empty):
    rng = random.Random(0)
    for n in [*range(12)] * 8:
        chunks = rng.choices(pool, k=n)
        runs = {"".join(chunks[i:j]) for j in range(n + 1) for i in range(j)}
        runs = {run for run in runs if run and "\ud800" not in run} | (
            {""} if allow_empty else set()
        )
        language = substring_language(chunks, Quota(), allow_empty=allow_empty)
        assert strings(language, 1000) == sorted(runs), chunks


def test_a_long_document_passes_a_limit():
    with pytest.raises(LimitError, match="max_states"):
        substring_language(["ab"] * 60, Quota(Limits(max_states=100)), allow_empty=False)
