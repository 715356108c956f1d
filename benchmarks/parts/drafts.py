"""Replays valid answers with the guide's drafts, and counts the forward passes that they need.

A pass checks one draft. It yields the tokens of the draft that the answer has too, and one more.
EOS counts as a token.
"""

import contextlib
import functools
import json
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import fsm_guide as fg
from benchmarks.accuracy.questions import read_questions
from benchmarks.cases import spell
from benchmarks.parts.plan import Plan, track
from benchmarks.vocabularies import tokenizer_source

MAX_TOKENS = 8  # The default of `propose`.


class Answer(NamedTuple):
    workload: str
    compiled: fg.Index
    text: str
    prompt: str = ""


def replay(
    index: fg.Index, token_ids: list[int], draft_of: Callable[[fg.Guide], list[int]]
) -> Counter[str]:
    guide, at, counts = index.guide(), 0, Counter(tokens=len(token_ids))
    while at < len(token_ids):
        start = time.perf_counter_ns()
        draft = draft_of(guide)
        counts["ns"] += time.perf_counter_ns() - start
        n = 0
        while n < len(draft) and draft[n] == token_ids[at + n]:
            n += 1
        counts.update(passes=1, drafted=len(draft), accepted=n)
        for token_id in token_ids[at : at + n + 1]:
            guide.advance(token_id)
        at += n + 1
    return counts


def _time_steps(index: fg.Index, token_ids: list[int]) -> int:
    guide, bitmask = index.guide(), fg.allocate_bitmask(1, len(index.vocabulary))
    guide.fill_bitmask(bitmask)
    start = time.perf_counter_ns()
    for token_id in token_ids:
        guide.fill_bitmask(bitmask)
        guide.advance(token_id)
    return time.perf_counter_ns() - start


def _compiled(vocabulary: fg.Vocabulary, kind: Any, source: Any, **options: Any) -> list[fg.Index]:
    """Return the index, or nothing if the constraint is refused."""
    with contextlib.suppress(fg.FsmGuideError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return [fg.compile(kind(source, **options), vocabulary, cache=None)]
    return []


def answers(plan: Plan, vocabulary: fg.Vocabulary) -> Iterator[Answer]:
    for case in track([each for each in plan.cases if each.kind == "schema"], "drafts, schemas"):
        for index in _compiled(vocabulary, fg.JsonSchema, case.source):
            for text in case.valid:
                yield Answer("Schemas, as `json.dumps` writes", index, text)
                indented = json.dumps(json.loads(text), indent=2, ensure_ascii=False)
                yield Answer("Schemas, with `indent=2`", index, indented)
    questions = read_questions(plan.questions, 0)[: plan.count] if plan.questions else []
    for question in track([each for each in questions if each.calls], "drafts, tool calls"):
        calls = (spell(call.model_dump()) for call in question.calls or ())
        text = "\n".join(f"<tool_call>\n{call}\n</tool_call>" for call in calls)
        prompt = [*map(spell, question.tools), *(each["content"] for each in question.messages)]
        for index in _compiled(vocabulary, fg.ToolCalls, question.tools, tool_choice="required"):
            yield Answer("Required tool calls, `hermes`", index, text)
            yield Answer("The same, with the prompt", index, text, "\n".join(prompt))


def drafts(plan: Plan) -> dict[str, Any]:
    """Every valid answer that the default options accept."""
    if (source := tokenizer_source(plan.vocabulary)) is None:
        return {}
    vocabulary = fg.Vocabulary.from_pretrained(source)
    totals: dict[str, Counter[str]] = {}
    for workload, index, text, prompt in answers(plan, vocabulary):
        try:
            token_ids = [*vocabulary.encode(text), vocabulary.eos_token_ids[0]]
        except fg.UsageError:
            continue
        if index.guide().validate_tokens(token_ids) == len(token_ids):
            propose = functools.partial(fg.Guide.propose, prompt=vocabulary.encode(prompt) or None)
            counts = totals.setdefault(workload, Counter())
            counts.update(answers=1, step_ns=_time_steps(index, token_ids))
            counts += replay(index, token_ids, propose)
            forced = replay(index, token_ids, lambda guide: guide.forced_tokens()[:MAX_TOKENS])
            counts["forced_passes"] += forced["passes"]
    return totals
