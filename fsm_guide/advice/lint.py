"""Finding what in a schema will make a model's output valid but wrong, or endless."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from fsm_guide.advice.keywords import idle_keywords
from fsm_guide.advice.outline import Field, as_constraint, outline, words
from fsm_guide.constraints.base import fields_of
from fsm_guide.constraints.json_schema import documents_of
from fsm_guide.errors import LimitError, UnsatisfiableError, UnsupportedError, UsageError
from fsm_guide.limits import Quota
from fsm_guide.regex import analysis
from fsm_guide.schema.dialects import WAIVER
from fsm_guide.schema.documents import pointer_to, sub_schemas
from fsm_guide.schema.finite import list_members
from fsm_guide.schema.normalize import normalize
from fsm_guide.schema.shapes import ANYTHING, NOTHING, ArrayShape, StringShape
from fsm_guide.schema.sloppy import Tidied

RULES = (
    *("no-way-out", "unbounded-string", "unbounded-array", "answer-before-reasoning"),
    *("forced-pattern", "missing-type", "open-object", "misspelt-keyword", "ignored-keyword"),
    *("sloppy-keyword", "narrowed", "deferred", "does-not-compile"),
    *("undefined-name", "unused-rule", "endless-whitespace"),
)
_OFF_BY_DEFAULT = frozenset({"open-object"})

_REASONING = frozenset(
    {"reasoning", "rationale", "thought", "thoughts", "thinking", "justification", "scratchpad"}
)
# These are as often plain data: the reason for a refund, the steps of a recipe.
_MAYBE_REASONING = frozenset({"reason", "reasons", "explanation", "analysis", "evidence", "why"})
_ANSWERS = frozenset(
    {"answer", "verdict", "decision", "conclusion", "result", "label", "score", "rating", "grade"}
    | {"classification", "prediction", "sentiment", "solution", "final"}
)


@dataclass(frozen=True, slots=True)
class Finding:
    """One fault. `pointer` is a schema's JSON Pointer to it, or a grammar's line and column."""

    pointer: str
    rule: str
    message: str
    fix: str

    def __str__(self) -> str:
        return f"#{self.pointer}: {self.message}. {self.fix}. [{self.rule}]"


def check_schema(
    schema: Any, *, ignore: Iterable[str] = (), enable: Iterable[str] = ()
) -> list[Finding]:
    """Return the findings for a `JsonSchema`, or for anything that one can be made of.

    `ignore` holds rules to switch off, or "rule:/pointer" to waive one for a single field.
    `enable` holds rules that are off by default. A malformed schema raises `ConstraintError`.
    """
    waived = waivers(ignore)
    off = _OFF_BY_DEFAULT.difference(map(_rule, _listed(enable, "enable")))
    constraint = as_constraint(schema)
    documents, options, findings = documents_of(constraint), fields_of(constraint), []
    for slip in documents.slips:
        rule = "misspelt-keyword" if slip.is_misspelt else "sloppy-keyword"
        if slip.outcome == "refused":
            rule = "does-not-compile"
        if rule not in _waived_by(slip.schema.get(WAIVER, ())):
            findings.append(Finding(pointer_to(slip.path), rule, slip.message, slip.fix))
    reported = {(id(slip.schema), slip.path[-1]) for slip in documents.slips if slip.is_misspelt}
    for raw, path, dialect in sub_schemas(documents.schema, anywhere=False):
        waived.update((rule, pointer_to(path)) for rule in _waived_by(raw.get(WAIVER, ())))
        for keyword, *fault in idle_keywords(raw, dialect):
            if (id(raw), keyword) not in reported:
                findings.append(Finding(pointer_to((path, keyword)), *fault))
    try:
        findings += _unenforced(documents, options["extra_keys"])
        findings += _in_fields(outline(constraint), options["extra_keys"], options["key_order"])
    except (LimitError, UnsatisfiableError, UnsupportedError) as error:
        message, _, fix = error.message.rstrip(".").rpartition(". ")
        pointer = error.pointer or ""
        findings.append(Finding(pointer, "does-not-compile", message or fix, fix))
    return [f for f in dict.fromkeys(findings) if f.rule not in off and not _is_waived(f, waived)]


def waivers(ignore: Iterable[str]) -> set[tuple[str, str | None]]:
    """Return each rule that is ignored, with the pointer of its field if one is given."""
    return {_waiver(entry) for entry in _listed(ignore, "ignore")}


def _listed(entries: Any, what: str) -> list[Any]:
    if isinstance(entries, str):
        return [entries]
    if not isinstance(entries, Iterable):
        raise UsageError(f"{what} is {entries!r:.60}, but must be a list of rules")
    return list(entries)


def _rule(name: object) -> str:
    if not isinstance(name, str) or name not in RULES:
        raise UsageError(f"{name!r:.60} is no rule. The rules are {', '.join(RULES)}.")
    return name


def _waiver(entry: object) -> tuple[str, str | None]:
    if not isinstance(entry, str) or ":" not in entry:
        return _rule(entry), None
    rule, _, pointer = entry.partition(":")
    pointer = pointer.removeprefix("#")
    if pointer and not pointer.startswith("/"):
        raise UsageError(f"{entry!r:.80} needs a JSON Pointer, as in {rule}:/properties/name.")
    return _rule(rule), pointer


def _waived_by(annotation: Any) -> list[str]:
    return [_rule(name) for name in _listed(annotation, f'"{WAIVER}"')]


def _is_waived(finding: Finding, waived: set[tuple[str, str | None]]) -> bool:
    pointers = [None, finding.pointer]
    if finding.rule.endswith(("-keyword", "narrowed", "deferred")):
        pointers.append(finding.pointer.rpartition("/")[0])  # The field that has the keyword.
    return any((finding.rule, path) in waived for path in pointers)


def _unenforced(documents: Tidied, extra_keys: Any) -> Iterator[Finding]:
    options = {"registry": documents.registry, "extra_keys": extra_keys}
    try:
        form = normalize(documents.schema, Quota(), defer=False, **options)
    except (UnsupportedError, LimitError):
        form = normalize(documents.schema, Quota(), defer=True, **options)
    for pointer in form.deferred:
        yield Finding(
            pointer,
            "deferred",
            "no automaton can hold this keyword, so it is refused, or with defer=True checked "
            "only after generation",
            'List the allowed values in "enum", or remove it',
        )
    for note in form.narrowed:
        pointer, _, message = note[1:].rpartition(": ")
        fix = 'Simplify it: close the objects, or tell branches apart by a "const" property'
        yield Finding(pointer, "narrowed", message, fix if "objects" in message else "Simplify it")


def _in_fields(root: Field, extra_keys: bool | str, key_order: str) -> Iterator[Finding]:
    for field in root.walk():
        is_open = field is not root if extra_keys == "nested" else bool(extra_keys)
        found = [(field, *fault) for fault in _faults(field, is_open)]
        for shape in field.values.objects:
            found += _misplaced_answer(field.properties([shape]), key_order)
        for culprit, rule, message, fix in found:
            if not any(rule in _waived_by(rules) for rules in culprit.annotations(WAIVER)):
                yield Finding(culprit.pointer, rule, message, fix)


def _faults(field: Field, extra_keys: bool) -> Iterator[tuple[str, str, str]]:
    values = field.values
    if len(field.choices) > 1 and not field.ways_out:
        yield (
            "no-way-out",
            "a model must pick one of these values even when none is right, and the guess will "
            "look like an answer",
            'Add "unknown", "other" or "not applicable", or allow null',
        )
    if field.is_untyped:
        yield "missing-type", "any type of value is allowed here, of any size", 'Add a "type"'
    else:
        if not all(_is_bounded_string(shape, field) for shape in values.strings):
            message = "nothing ends this string, so a model that rambles is cut off"
            yield "unbounded-string", message, 'Add "maxLength"'
        if not all(_is_bounded_array(shape, field) for shape in values.arrays):
            message = "nothing ends this array, so a model that repeats itself is cut off"
            yield "unbounded-array", message, 'Add "maxItems"'
    if field.required and field.path and _is_patterned(field):
        yield (
            "forced-pattern",
            "a model must make up a match when the real value is missing or does not fit",
            'Allow null, as in "type": ["string", "null"]',
        )
    regions = [region for shape in values.objects for region in shape.regions]
    described = not field.is_untyped or any(shape.declared for shape in values.objects)
    if described and any(r.term is ANYTHING and (r.evaluated or extra_keys) for r in regions):
        message = "a model may add keys of its own to this object"
        yield "open-object", message, 'Add "additionalProperties": false'


def _is_bounded_string(shape: StringShape, field: Field) -> bool:
    rule = field.solver.scalars.string_rule(shape)
    if rule is None or rule.max_length is not None:
        return True
    return rule.text is not None and analysis.longest(rule.text) is not None


def _is_bounded_array(shape: ArrayShape, field: Field) -> bool:
    if shape.max_items is not None or shape.rest is NOTHING:
        return True
    return shape.unique is not None and list_members([shape.rest], (), field.solver) is not None


def _is_patterned(field: Field) -> bool:
    values = field.values
    if values.literals or values.numbers or values.arrays or values.objects:
        return False
    patterned = all(any(text.format is None for text in s.texts) for s in values.strings)
    return patterned and any("pattern" in sub.keywords for sub in field.schemas)


def _misplaced_answer(fields: list[Field], key_order: str) -> Iterator[tuple[Field, str, str, str]]:
    """Yield the first answer that is declared before the first reasoning, or may overtake it."""
    names = [set(words(field.name)) for field in fields]
    texts = [i for i, field in enumerate(fields) if field.values.strings or field.values.arrays]
    cues = _REASONING | _MAYBE_REASONING
    at = next((i for i in texts if names[i] & cues or names[i] <= {"steps", "work"}), 0)
    named = [i for i, name in enumerate(names) if name & _ANSWERS and not name & cues]
    answers = [i for i in named if i < at]
    if at and not named and names[at] & cues:
        answers = [i for i in range(at) if fields[i].values.is_listed]
        answers = [i for i in answers if len(fields[i].literals) > 1]
        if not answers and names[at] & (_REASONING | {"explanation"}) and at == len(fields) - 1:
            answers = [at - 1]
    if answers:
        answer, reasoning = fields[answers[0]], fields[at]
        yield (
            answer,
            "answer-before-reasoning",
            f'"{answer.name:.60}" is written before "{reasoning.name:.60}", which then can only '
            "justify it",
            f'Declare "{reasoning.name:.60}" first',
        )
    elif named and at in texts and names[at] & _REASONING and key_order != "declared":
        answer, reasoning = fields[named[0]], fields[at]
        if key_order == "any" or not (answer.required and reasoning.required):
            yield (
                answer,
                "answer-before-reasoning",
                f'"{answer.name:.60}" may be written before "{reasoning.name:.60}", which then can '
                "only justify it",
                'Pass key_order="required"' if key_order == "any" else "Make both required",
            )
