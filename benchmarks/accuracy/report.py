"""What the answers add up to, with the uncertainty, as Markdown."""

import json
import math
import statistics
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import fsm_guide as fg
from benchmarks.accuracy.judging import calls_in, is_right
from benchmarks.accuracy.questions import Question
from benchmarks.report.markdown import table
from fsm_guide._util.printing import printable

Answers = Mapping[str, Mapping[str, Any]]  # By question: what each method wrote.

METHODS = ("free", "fsm_guide", "llguidance")
_PAIRS = (("fsm_guide", "free"), ("llguidance", "free"), ("fsm_guide", "llguidance"))
_Z = statistics.NormalDist().inv_cdf(0.975)


def report(questions: Sequence[Question], answers: Answers) -> str:
    right = {
        method: {q.name for q in questions if is_right(q, answers[q.name][method]["text"])}
        for method in METHODS
    }
    totals, pairs = [], []
    for method in METHODS:
        outputs = [answers[question.name][method] for question in questions]
        low, high = wilson_interval(len(right[method]), len(questions))
        counts = (sum(bool(each[key]) for each in outputs) for key in _COUNTED.values())
        totals.append([method, len(right[method]), f"{low:.0%} to {high:.0%}", *counts])
    for first, second in _PAIRS:
        gained, lost = len(right[first] - right[second]), len(right[second] - right[first])
        pairs.append([f"{first} against {second}", gained, lost, sign_test(gained, lost)])
    sections = [
        table(["Method", f"Right, of {len(questions)}", "95% interval", *_COUNTED], totals),
        table(["On the same questions", "Gained", "Lost", "p"], pairs),
    ]
    for method in METHODS[1:]:
        spoilt = [q for q in questions if q.name in right["free"] - right[method]]
        sections.append(f"**Right when free, and wrong with {method}: {len(spoilt) or 'none'}.**")
        sections += [_loss(question, answers[question.name], method) for question in spoilt]
    return "\n\n".join(sections)


_COUNTED = {"Cut off": "is_cut_off", "Changed by a mask": "n_overruled", "Refused": "refusal"}


def wilson_interval(n_right: int, total: int) -> tuple[float, float]:
    """Return the 95% score interval of a share."""
    middle = n_right + _Z**2 / 2
    spread = _Z * math.sqrt(n_right * (total - n_right) / total + _Z**2 / 4)
    return max(middle - spread, 0) / (total + _Z**2), (middle + spread) / (total + _Z**2)


def sign_test(gained: int, lost: int) -> float:
    """Return how likely so uneven a split is between equal methods: McNemar's exact test."""
    n = gained + lost
    return min(2 * sum(math.comb(n, k) for k in range(min(gained, lost) + 1)) / (1 << n), 1.0)


def _loss(question: Question, outputs: Mapping[str, Any], method: str) -> str:
    free, constrained = outputs["free"]["text"], outputs[method]
    lines = [f"question: {question.name!r}", f"free: {free!r}"]
    lines.append(f"{method}: {constrained['refusal'] or constrained['text']!r}")
    lines.append(f"cause: {_fault_in(question, free) or 'the mask; the free calls are valid'}")
    return textwrap.indent(printable("\n".join(lines)), "    ")


def _fault_in(question: Question, text: str) -> str | None:
    """Say how the calls in a text break the question's own schemas, if they do."""
    functions = [each["function"] for each in fg.ToolCalls(question.tools).definitions]
    schemas = {each["name"]: each.get("parameters", {}) for each in functions}
    for call in calls_in(text):
        try:
            fg.JsonSchema(schemas.get(call.name, False)).parse(json.dumps(call.arguments))
        except fg.FsmGuideError as error:
            return f"the question's schema forbids the free answer: {error}"
    return None
