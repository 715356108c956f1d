"""A custom tool takes one string, as the argument "input". A grammar or a regex may bound it."""

from fsm_guide.automaton.kernels.encode import JSON_CANONICAL
from fsm_guide.chat.styles.descriptions import Style
from fsm_guide.chat.styles.syntax import build_styled
from fsm_guide.chat.wrappers import NO_ARGUMENTS
from fsm_guide.constraints.base import Context
from fsm_guide.constraints.grammar import Grammar, build_grammar
from fsm_guide.constraints.json_schema import JsonSchema
from fsm_guide.errors import UnsatisfiableError, UnsupportedError
from fsm_guide.regex.patterns import python_regex
from fsm_guide.schema.form import Node, ObjectRule, Property, StringRule

TEXT_INPUT = {**NO_ARGUMENTS, "properties": {"input": {"type": "string"}}, "required": ["input"]}


def build_input(
    grammar: dict[str, str],
    schema: JsonSchema,
    context: Context,
    module: int,
    then: int,
    style: Style | None,
) -> int:
    builder, definition = context.builder, grammar["definition"]
    if grammar["syntax"] == "lark":
        if style is not None:
            raise UnsupportedError(
                "a Lark grammar could hold the marker that ends a string in this format. Use a "
                "regex, or a format whose arguments are JSON"
            )
        end = builder.text(module, b'"}', then)
        entry = build_grammar(Grammar(definition), context, module, end, JSON_CANONICAL)
        return builder.text(module, b'{"input": "', entry)
    dfa = python_regex(definition, builder.quota)
    if dfa.is_empty:
        raise UnsatisfiableError("the pattern matches no text")
    text = Property("input", Node(strings=(StringRule(dfa),)), required=True)
    root = Node(objects=(ObjectRule((text,)),))
    return build_styled(schema, context, module, then, style, root=root)
