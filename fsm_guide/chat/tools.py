"""Tool calls, alone or inside free text."""

import contextlib
import copy
import functools
import json
import secrets
import string
from collections.abc import Iterable, Mapping
from typing import Any

from fsm_guide.chat.call_states import CallStates
from fsm_guide.chat.calls import ToolCall, read_calls
from fsm_guide.chat.custom_tools import TEXT_INPUT, build_input
from fsm_guide.chat.docstrings import describe_parameters
from fsm_guide.chat.documents import as_data, moved
from fsm_guide.chat.framing import Framing, pieces
from fsm_guide.chat.markers import stop_names
from fsm_guide.chat.options import Default, check_answer, placed, schema_options
from fsm_guide.chat.output.parts import Part, Parts
from fsm_guide.chat.output.text import Output, text_of
from fsm_guide.chat.output.values import as_json
from fsm_guide.chat.styles.syntax import build_styled
from fsm_guide.chat.tool_choice import read_choice
from fsm_guide.chat.tool_definitions import Definition, read_tools
from fsm_guide.chat.tool_formats import ToolFormat, format_data, format_from, read_format
from fsm_guide.chat.wrappers import unwrapped
from fsm_guide.constraints.base import Constraint, Context, build_states, data_of
from fsm_guide.constraints.json_schema import JsonSchema, root_of
from fsm_guide.errors import ConstraintError, UnsatisfiableError, UsageError, ValidationError
from fsm_guide.schema.form import Node
from fsm_guide.schema.type_names import type_schema
from fsm_guide.vocabulary.vocabulary import Vocabulary

HERMES = Default("hermes")
_ID_LENGTH = 9  # Mistral's chat templates take no other length, and only letters and digits.
_NO_OBJECT = 'arguments are an object, so write "type": "object"'


class ToolCalls(Constraint):
    """An assistant's turn in which it can call tools.

    `tools` holds definitions as OpenAI, Anthropic or an MCP server writes them, typed Python
    functions or Pydantic models, and `tool_choice` is as in those APIs. `format` is a `ToolFormat`
    or the name of one. Left out, it is "hermes", but `generate` takes that of the chat template.
    Without `parallel`, the output ends after one call. With an `answer`, there
    is no free text: a turn that calls no tool satisfies it. The other options are `JsonSchema`'s.
    By default, arguments come in any order, and only those that a tool's schema allows.
    """

    _kind = "tool_calls"

    def __init__(
        self,
        tools: Iterable[Any],
        *,
        tool_choice: Any = "auto",
        parallel: bool = True,
        format: str | ToolFormat = HERMES,
        answer: Constraint | None = None,
        key_order: str = "any",
        whitespace: str | int = "flexible",
        extra_keys: bool | str = "nested",
        defer: bool = False,
        registry: Mapping[str, Any] | None = None,
    ) -> None:
        form, self._has_format = read_format(format), format is not HERMES
        if not isinstance(parallel, bool):
            raise UsageError(f"parallel is {parallel!r}, but must be True or False")
        self._options = schema_options(
            key_order=key_order,
            whitespace=whitespace,
            extra_keys=extra_keys,
            defer=defer,
            registry=registry,
        )
        toolbox = read_tools(tools)
        self._tools, self._choice = toolbox.by_name, as_data([tool_choice], "tool_choice")[0]
        self._mode, self._callable, may_be_parallel = read_choice(self._choice, toolbox)
        self._parallel = parallel and may_be_parallel
        self._answer = None if answer is None else check_answer(answer)
        self._set_format(form)

    def _set_format(self, form: ToolFormat) -> None:
        self._format, self._framing = form, (framing := Framing(form))
        middles = (pieces(each)[0] for rest in framing.heads.values() for each in rest.middles)
        for middle in filter(None, middles):
            for name in self._tools:
                if (name + middle).find(middle) < len(name):
                    raise ConstraintError(
                        f"In this format, {middle!r} would end the name {name!r}."
                    )

    @property
    def definitions(self) -> list[Definition]:
        """The tools as the Chat Completions API and chat templates take them."""
        definitions = [copy.deepcopy(tool.definition) for tool in self._tools.values()]
        for definition, tool in zip(definitions, self._tools.values(), strict=True):
            if tool.python:
                describe_parameters(definition["function"])
        return definitions

    def calls(self, message: Any) -> list[ToolCall]:
        """Return the calls in an assistant's message, as `parse` or an OpenAI client gives it."""
        return read_calls(
            message, {name: self._tools[name] for name in self._callable}, self._schema
        )

    @property
    def format(self) -> ToolFormat:
        """How its calls are written."""
        return self._format

    @property
    def _has_free_text(self) -> bool:
        return self._mode in ("none", "auto") and self._answer is None

    def _with_format(self, form: ToolFormat) -> "ToolCalls":
        """Return a copy, whose tools are still the same Python objects."""
        tools = copy.copy(self)
        vars(tools).pop("_source", None)
        tools._set_format(form)
        tools._has_format = True
        return tools

    def _fields(self) -> dict[str, Any]:
        return {
            "tools": [tool.definition for tool in self._tools.values()],
            "tool_choice": self._choice,
            "parallel": self._parallel,
            "format": format_data(self._format),
            "answer": self._answer and data_of(self._answer),
            **self._options,
        }

    @classmethod
    def _from_fields(cls, fields: dict[str, Any]) -> "ToolCalls":
        return cls(**{**fields, "format": format_from(fields["format"])})

    def _build(self, context: Context, module: int, then: int) -> int:
        return self._turn(context, module, then)[0]

    def _turn(self, context: Context, module: int, then: int) -> tuple[int, int]:
        """Return the entry, and the state that takes the first call; 0 if there can be none."""
        arguments = functools.partial(self._arguments, context, {})
        calls = CallStates(context, module, self._framing, self._callable, arguments)
        many, may_answer = self._parallel and self._mode != "one", self._mode in ("none", "auto")
        answer = None
        if may_answer and self._answer:
            answer = functools.partial(build_states, self._answer, context, module)
        if self._framing.messages:
            return calls.turn_of_messages(then, many, may_answer, answer)
        if answer or not may_answer:
            return calls.bare_turn(then, many, answer)
        return calls.free_turn(then, many, [*self._tools])

    def _arguments(
        self, context: Context, roots: dict[str, Node], name: str, module: int, then: int
    ) -> int:
        """`roots` keeps each tool's normal form, so that all ways to call it share modules."""
        definition, pointer, *_ = self._tools[name]
        grammar = definition.get("custom", {}).get("format", {}).get("grammar")
        with placed(context, pointer, f"in {name!r}, "):
            schema, style = self._schema(definition), self._framing.style
            if grammar is not None:
                return build_input(grammar, schema, context, module, then, style)
            if name not in roots:
                # Before draft 2019-09, a "type" beside "$ref" says nothing.
                if not (objects := root_of(schema, context).objects):
                    raise UnsatisfiableError(_NO_OBJECT, "/type")
                roots[name] = Node(objects=objects)
            return build_styled(schema, context, module, then, style, root=roots[name])

    def _schema(self, tool: Definition) -> JsonSchema:
        """Each tool's schema is a document of its own, so its references reach no other tool."""
        if "custom" in tool:
            return JsonSchema(TEXT_INPUT, **self._options)
        schema = unwrapped(tool, "function")[0]
        typed = type_schema(schema.get("type") or "object")
        if typed is None or "object" not in typed.get("type", "object"):  # A name, or a list.
            raise UnsatisfiableError(_NO_OBJECT, "/type")
        style = self._framing.style  # The templates that write Gemma's braces sort the keys.
        order: dict[str, Any] = {"key_order": "any"} if style and style.arguments.opening else {}
        return JsonSchema({**typed, **schema, "type": "object"}, **self._options | order)

    def parse(self, output: Output, vocabulary: Vocabulary | None = None) -> dict[str, Any]:
        """Return the output as an assistant's message of the Chat Completions API.

        `output` is token ids with their `vocabulary`, or a text that still holds the names of
        special tokens. A call that is cut off or breaks its schema raises `ValidationError`.
        """
        text, framing = text_of(output, vocabulary), self._framing
        # The last marker may have been an EOS, which is no part of the text.
        stops = stop_names(vocabulary) if isinstance(vocabulary, Vocabulary) else ("<|call|>",)
        stop = next((name for name in stops if any(e.endswith(name) for e in framing.endings)), "")
        parts = self._read(text)
        if parts.fault is not None and stop:
            parts = self._read(text + stop)
        try:
            return self._message(parts)
        except ValidationError:
            if framing.messages or not self._may_be_answer(text, parts):
                raise
            return {"role": "assistant", "content": text}

    def _read(self, text: str) -> Parts:
        parts = Parts(self)
        parts.feed(text.encode(errors="surrogatepass"), has_ended=True)
        return parts

    def _may_be_answer(self, text: str, parts: Parts) -> bool:
        """Return whether a text that starts as a call does may be the `answer` after all."""
        if self._answer is None or self._mode in ("required", "one"):
            return False
        if isinstance(self._answer, JsonSchema):
            with contextlib.suppress(ValidationError):
                self._answer.parse(text)
                return True
            return False
        return parts.fault is not None

    def _message(self, parts: Parts) -> dict[str, Any]:
        found = sorted(parts.found, key=lambda part: part.start)
        calls = [part for part in found if part.kind == "call"]
        unknown = [each.name_start for each in calls if each.name not in self._callable]
        if unknown or parts.fault is not None:
            start = len(parts.text[: [*unknown, parts.fault][0]].decode(errors="replace"))
            shown = parts.text.decode(errors="replace")[start : start + 60]
            raise ValidationError(
                f"the tool call at position {start} ({shown!r}) is cut off, malformed, or names no "
                "tool that may be called"
            )
        answers = [parts.text_of(part) for part in found if part.kind == "answer"]
        content = ("\n" if self._framing.messages else "").join(answers[-parts.is_final :])
        if not calls and self._mode in ("required", "one"):
            raise ValidationError(f"a tool call is required, but {content[:60]!r} holds none")
        thought = "\n".join(parts.text_of(part) for part in found if part.kind == "thought")
        message: dict[str, Any] = {"role": "assistant", "content": content}
        message |= {"reasoning": thought} if thought else {}
        if not calls:
            return message
        parsed = [self._parsed(call, parts.text_of(call)) for call in calls]
        return {**message, "content": content.strip() or None, "tool_calls": parsed}

    def _parsed(self, call: Part, text: str) -> dict[str, Any]:
        tool = self._tools[call.name or ""].definition
        schema = self._schema(tool)
        try:
            schema.parse(text := text if call.value is None else as_json(call.value, schema))
        except ValidationError as error:
            raise ValidationError(f"in the arguments of {call.name!r}, {error}") from None
        kind, letters = tool["type"], string.ascii_letters + string.digits
        body = {"input": json.loads(text)["input"]} if kind == "custom" else {"arguments": text}
        call_id = call.call_id or "".join(secrets.choice(letters) for _ in range(_ID_LENGTH))
        return {"id": call_id, "type": kind, kind: {"name": call.name, **body}}


def callable_in(tools: ToolCalls) -> list[tuple[Definition, JsonSchema]]:
    """Return each tool that `tool_choice` allows, with the schema that its arguments follow."""
    named = zip(tools._tools, tools.definitions, strict=True)
    return [(each, tools._schema(each)) for name, each in named if name in tools._callable]


def placed_in_tool(tools: ToolCalls, name: str, error: ConstraintError) -> ConstraintError:
    """Return an error in a tool's schema as a compile would raise it."""
    return moved(error, tools._tools[name].pointer, f"in {name!r}, ")
