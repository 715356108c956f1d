"""Tool calls, alone or inside free text."""

import copy
import dataclasses
import secrets
import string
from collections.abc import Iterable, Mapping
from typing import Any

from fsm_guide.automaton.encode import encode
from fsm_guide.automaton.kernels.encode import JSON_CANONICAL
from fsm_guide.constraints.base import Constraint, Context, build_states, data_of
from fsm_guide.constraints.chat.docstrings import describe_parameters
from fsm_guide.constraints.chat.documents import as_data
from fsm_guide.constraints.chat.markers import Markers
from fsm_guide.constraints.chat.options import SchemaOptions, placed
from fsm_guide.constraints.chat.outputs import Output, text_of
from fsm_guide.constraints.chat.reasoning import check_answer
from fsm_guide.constraints.chat.tool_choice import read_choice
from fsm_guide.constraints.chat.tool_definitions import Definition, read_tools
from fsm_guide.constraints.chat.tool_formats import FORMATS, Call, CallReader, ToolFormat
from fsm_guide.constraints.chat.wrappers import NO_ARGUMENTS, unwrapped
from fsm_guide.constraints.grammar import Grammar, build_grammar
from fsm_guide.constraints.json_schema import JsonSchema
from fsm_guide.errors import ConstraintError, UnsatisfiableError, UsageError, ValidationError
from fsm_guide.tables.layout import CALL, EXIT, JUMP
from fsm_guide.text.regex import python_regex
from fsm_guide.vocabulary.vocabulary import Vocabulary

_TEXT_INPUT = {**NO_ARGUMENTS, "properties": {"input": {"type": "string"}}, "required": ["input"]}
_ID_LENGTH = 9  # Mistral's chat templates take no other length, and only letters and digits.


class ToolCalls(Constraint):
    """An assistant's turn in which it can call tools.

    `tools` holds definitions as OpenAI, Anthropic or an MCP server writes them, typed Python
    functions or Pydantic models, and `tool_choice` is as in those APIs. `format` is a `ToolFormat`
    or the name of one. Without `parallel`, the output ends after one call. With an `answer`, there
    is no free text: a turn that calls no tool satisfies it. The other options are `JsonSchema`'s.
    """

    _kind = "tool_calls"

    def __init__(
        self,
        tools: Iterable[Any],
        *,
        tool_choice: Any = "auto",
        parallel: bool = True,
        format: str | ToolFormat = "hermes",
        answer: Constraint | None = None,
        key_order: str = "declared",
        whitespace: str | int = "flexible",
        extra_keys: bool = True,
        defer: bool = False,
        registry: Mapping[str, Any] | None = None,
    ) -> None:
        form = FORMATS.get(format) if isinstance(format, str) else format
        if not isinstance(form, ToolFormat):
            raise UsageError(
                f"format is {format!r}, but must be a ToolFormat or one of {[*FORMATS]}"
            )
        if not isinstance(parallel, bool):
            raise UsageError(f"parallel is {parallel!r}, but must be True or False")
        self._options = SchemaOptions(key_order, whitespace, extra_keys, defer, registry).checked()
        toolbox = read_tools(tools)
        self._tools, self._choice = toolbox.by_name, as_data([tool_choice], "tool_choice")[0]
        self._mode, self._callable, may_be_parallel = read_choice(self._choice, toolbox)
        self._format, self._parallel = form, parallel and may_be_parallel
        self._answer = None if answer is None else check_answer(answer)
        _, middle, _ = form._parts()
        for name in self._tools:
            if (name + middle).find(middle) < len(name):
                raise ConstraintError(f"In this format, {middle!r} would end the name {name!r}.")

    @property
    def definitions(self) -> list[Definition]:
        """The tools as the Chat Completions API and chat templates take them."""
        definitions = [copy.deepcopy(tool.definition) for tool in self._tools.values()]
        for definition, tool in zip(definitions, self._tools.values(), strict=True):
            if tool.is_python:
                describe_parameters(definition["function"])
        return definitions

    def _fields(self) -> dict[str, Any]:
        return {
            "tools": [tool.definition for tool in self._tools.values()],
            "tool_choice": self._choice,
            "parallel": self._parallel,
            "format": dataclasses.asdict(self._format),
            "answer": self._answer and data_of(self._answer),
            "key_order": "declared",
            **self._options,
        }

    @classmethod
    def _from_fields(cls, fields: dict[str, Any]) -> "ToolCalls":
        return cls(**{**fields, "format": ToolFormat(**fields["format"])})

    def _build(self, context: Context, module: int, then: int) -> int:
        builder, markers, form = context.builder, Markers(context, module), self._format
        groups = form._groups() if self._callable else []
        call = self._call_module(context) if groups else 0
        many = self._parallel and self._mode != "one"
        again = form.separator + form._parts()[0]

        def calls(after: int) -> list[int]:
            """Return each group's state after its opening."""
            entries = []
            for group in groups:
                closing = markers.text(group.closing, after)
                entry = builder.state(module)
                # Free text that resumes at once can hold the separator and a further group.
                resumes = after != then and not group.closing and "$calls" in form.groups
                if many and group.many and not resumes:
                    closing = builder.either(module, [closing, markers.text(again, entry)])
                builder.link(entry, CALL, call, closing)
                entries.append(entry)
            return entries

        openings = [group.opening for group in groups]
        may_answer = self._mode in ("none", "auto")
        if may_answer and self._answer is None:
            return markers.free_text(
                then, form.triggers, openings, lambda text: calls(text if many else then)
            )
        answer = (
            build_states(self._answer, context, module, then) if may_answer and self._answer else 0
        )
        first_call = markers.one_of(zip(openings, calls(then), strict=True))
        return builder.either(module, [first_call, answer])

    def _call_module(self, context: Context) -> int:
        """Return the entry of a module that takes one call, from the tool's name on."""
        builder, module = context.builder, context.builder.module()
        markers, (_, middle, tail) = Markers(context, module), self._format._parts()
        end = markers.text(tail, builder.state(module, EXIT))
        callable_names, choices = set(self._callable), []
        for name, (definition, pointer, _) in self._tools.items():
            if name in callable_names:
                with placed(context, pointer, f"in {name!r}, "):
                    arguments = self._arguments(context, module, definition, end)
                choices.append((name + middle, arguments))
        return markers.one_of(choices)

    def _arguments(self, context: Context, module: int, tool: Definition, then: int) -> int:
        grammar = tool.get("custom", {}).get("format", {}).get("grammar")
        if grammar is None:
            return build_states(self._schema(tool), context, module, then)
        builder = context.builder
        end = builder.text(module, b'"}', then)
        if grammar["syntax"] == "lark":
            entry = build_grammar(
                Grammar(grammar["definition"]), context, module, end, JSON_CANONICAL
            )
        else:
            dfa = python_regex(grammar["definition"], builder.allowance)
            if dfa.is_empty:
                raise UnsatisfiableError("the pattern matches no text")
            fragment = encode(dfa, JSON_CANONICAL, builder.allowance)
            entry = builder.fragment(module, fragment) + 1
            for state in fragment.accepting.tolist():
                builder.link(entry - 1 + state, JUMP, end)
        return builder.text(module, b'{"input": "', entry)

    def _schema(self, tool: Definition) -> JsonSchema:
        """Each tool's schema is a document of its own, so its references reach no other tool."""
        if "custom" in tool:
            return JsonSchema(_TEXT_INPUT, **self._options)
        schema = unwrapped(tool, "function")[0]
        types = schema.get("type") or "object"
        if "object" not in (types if isinstance(types, list) else [types]):
            raise UnsatisfiableError('arguments are an object, so write "type": "object"', "/type")
        return JsonSchema({**schema, "type": "object"}, **self._options)

    def parse(self, output: Output, vocabulary: Vocabulary | None = None) -> dict[str, Any]:
        """Return the output as an assistant's message of the Chat Completions API.

        `output` is token ids with their `vocabulary`, or a text that still holds the names of
        special tokens. A call that is cut off or breaks its schema raises `ValidationError`.
        """
        text, reader = text_of(output, vocabulary), CallReader(self._format, self._callable)
        if self._answer is None:
            content, calls = reader.split(text)
        else:
            calls, end = reader.group(text, 0) or ([], 0)
            content, calls = ("", calls) if end == len(text) else (text, [])
        if not calls and self._mode in ("required", "one"):
            raise ValidationError(f"a tool call is required, but {text[:60]!r} holds none")
        if not calls:
            return {"role": "assistant", "content": content}
        parsed = list(map(self._parsed, calls))
        return {"role": "assistant", "content": content.strip() or None, "tool_calls": parsed}

    def _parsed(self, call: Call) -> dict[str, Any]:
        tool = self._tools[call.name].definition
        try:
            self._schema(tool).parse(call.arguments)
        except ValidationError as error:
            raise ValidationError(f"in the arguments of {call.name!r}, {error}") from None
        kind, letters = tool["type"], string.ascii_letters + string.digits
        body = {"input": call.value["input"]} if kind == "custom" else {"arguments": call.arguments}
        call_id = "".join(secrets.choice(letters) for _ in range(_ID_LENGTH))
        return {"id": call_id, "type": kind, kind: {"name": call.name, **body}}
