"""Instructions that tell a model what the mask will hold it to."""

from __future__ import annotations

import json
import re
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from fsm_guide.advice.describe import describe, shown
from fsm_guide.advice.outline import Field, as_constraint, is_way_out, outline, words
from fsm_guide.api import compile
from fsm_guide.constraints.json_schema import JsonSchema, layout_of
from fsm_guide.errors import FsmGuideWarning, LimitError, UsageError, ValidationError
from fsm_guide.schema.shapes import NOTHING, ObjectShape
from fsm_guide.vocabulary.vocabulary import byte_vocabulary

_EOS = 256
_PLACEHOLDER = re.compile(
    r"(?i)str|string|text|value|example|placeholder|todo|tbd|foo|x{3,}|\.{3}|…|<[^<>]+>"
    r"|\{\{[^{}]+\}\}|(?:your|insert|enter) .+ here|lorem ipsum.*"
)


def instructions(schema: Any, examples: Sequence[Any] = (), *, inputs: Sequence[str] = ()) -> str:
    """Return a prompt that describes a `JsonSchema`, or anything that one can be made of.

    `examples` are filled-in answers, as JSON data or values of the schema's Python type, and
    `inputs`, if given, are the texts that they answer. They are shown with the constraint's key
    order and whitespace. An invalid one raises `ValidationError`. Placeholders, and ways out that
    no example takes, give an `FsmGuideWarning`.
    """
    for name, given in (("examples", examples), ("inputs", inputs)):
        if not isinstance(given, list | tuple):
            raise UsageError(f"{name} is a {type(given).__name__}, but must be a list")
    if inputs and (len(inputs) != len(examples) or not all(isinstance(i, str) for i in inputs)):
        raise UsageError(f"inputs must be one text for each of the {len(examples)} examples")
    constraint = as_constraint(schema)
    root = outline(constraint)
    review, texts = _Review(), []
    try:
        lines = describe(root)
        for number, example in enumerate(examples, 1):
            value = review.arranged(_checked(example, number, constraint), root, f"{number}: #")
            lines += ["", f"Example {number}:"]
            if inputs:
                lines += [f"Input: {inputs[number - 1]}", "Answer:"]
            lines.append(text := _spelt(value, constraint))
            texts.append(text)
    except RecursionError:
        raise LimitError("the schema or an example nests too deeply to be described") from None
    _check_spellings(texts, constraint)
    for problem in review.problems(root) if examples else ():
        warnings.warn(problem, FsmGuideWarning, stacklevel=2)
    return "\n".join(lines)


def _checked(example: Any, number: int, constraint: JsonSchema) -> Any:
    from pydantic_core import to_jsonable_python

    try:
        value = to_jsonable_python(example, by_alias=True)
        constraint.parse(json.dumps(value))
    except ValueError as error:  # As are `ValidationError` and Pydantic's errors.
        raise ValidationError(f"example {number} does not fit the schema: {error}") from None
    return value


def _check_spellings(texts: list[str], constraint: JsonSchema) -> None:
    """Check that a guide would let a model copy each example."""
    if not texts:
        return
    index = compile(constraint, byte_vocabulary(), cache=None)
    for number, text in enumerate(texts, 1):
        data = text.encode(errors="surrogatepass")
        if (taken := index.guide().validate_tokens([*data, _EOS])) <= len(data):
            raise ValidationError(
                f"example {number} fits the schema, but the constraint's options or spelling rule "
                f"it out after {data[:taken].decode(errors='ignore')[-60:]!r}"
            )


def _spelt(value: Any, constraint: JsonSchema) -> str:
    style, max_indent = layout_of(constraint)
    if isinstance(style, int) or style in ("flexible", "loose"):
        indent = style if isinstance(style, int) else 2
        text = json.dumps(value, ensure_ascii=False, indent=indent)
        deepest = max(len(line) - len(line.lstrip(" ")) for line in text.split("\n"))
        if deepest <= max_indent:
            return text
    separators = (",", ":") if style == "compact" else None
    return json.dumps(value, ensure_ascii=False, separators=separators)


class _Review:
    """Goes through valid examples along with the schema."""

    def __init__(self) -> None:
        self._placeholders: list[str] = []
        self._ways_taken: set[str] = set()

    def arranged(self, value: Any, field: Field, at: str) -> Any:
        """Return `value` with keys in declared order, and integers spelt without a point."""
        if is_way_out(value):
            self._ways_taken.add(field.pointer)
        if isinstance(value, str) and value not in field.values.literals:
            if _PLACEHOLDER.fullmatch(value.strip()) or words(value) == words(field.name) != []:
                self._placeholders.append(
                    f"example {at}: {shown(value):.80} looks like a placeholder, and models copy "
                    "those. Fill in a realistic value."
                )
        if isinstance(value, float) and value.is_integer():
            fractions = any(shape.kind != "integer" for shape in field.values.numbers)
            return value if fractions or (float, value) in field.values.literals else int(value)
        if isinstance(value, list):
            items = {"*": field.anything(), **{item.name: item for item in field.items()}}
            return [
                self.arranged(item, items.get(str(i), items["*"]), f"{at}/{i}")
                for i, item in enumerate(value)
            ]
        if not isinstance(value, dict):
            return value
        shapes = [shape for shape in field.values.objects if _may_hold(shape, value, field)][:1]
        inner = {part.name: part for part in field.properties(shapes)}
        order = [name for shape in shapes for name in (*shape.declared, *shape.named)]
        extra = next(iter(field.extras()), field.anything())
        return {
            name: self.arranged(value[name], inner.get(name, extra), f"{at}/{name}")
            for name in dict.fromkeys([*order, *value])
            if name in value
        }

    def problems(self, root: Field) -> Iterator[str]:
        yield from self._placeholders
        for field in {field.pointer: field for field in root.walk()}.values():
            if field.ways_out and field.pointer not in self._ways_taken:
                if len(field.literals) > 1 or not field.values.is_listed:
                    yield (
                        f"#{field.pointer}: no example shows the way out, "
                        f"{shown(field.ways_out[0])}, so a model will seldom take it. Add one."
                    )


def _may_hold(shape: ObjectShape, value: dict[str, Any], field: Field) -> bool:
    """Whether `value` has the keys and the tags of this branch of a union."""
    for name, inner in value.items():
        allowed = field.solver.values(term := shape.lookup(name)[0])
        if term is NOTHING or (allowed.is_listed and inner not in allowed.literals.values()):
            return False
    return shape.required <= value.keys()
