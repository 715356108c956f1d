"""The modules of any JSON value. Most schemas hold them, so they and their masks are made once."""

import functools

from fsm_guide.automaton.builder import Builder, SharedModule
from fsm_guide.limits import Quota
from fsm_guide.schema.form import Node, nodes_within
from fsm_guide.schema.json.layouts import Layout
from fsm_guide.schema.json.scalars import key_body_module
from fsm_guide.schema.json.syntax import JsonSyntax
from fsm_guide.schema.json.whitespace import make_whitespace
from fsm_guide.schema.normalize import any_json
from fsm_guide.tables.layout import CALL, EXIT


def share_any_value(syntax: JsonSyntax, layout: Layout, root: Node) -> None:
    """If `root` needs those modules, give them to a syntax that has none yet."""
    if syntax.modules or syntax.whitespace.max_depth or any_json() not in nodes_within([root]):
        return
    built = _built(layout, syntax.builder.position)
    syntax.builder.extend(built.builder)
    syntax.modules.update(built.modules)


@functools.lru_cache(maxsize=16)
def _built(layout: Layout, position: tuple[int, int, int]) -> JsonSyntax:
    syntax = _syntax(layout, builder := Builder(Quota(), position))
    first, module = builder.n_states, builder.n_modules
    _build(syntax)
    key, modules = ("value", *layout), slice(module, builder.n_modules)
    whole = SharedModule(key, modules, first, lambda other: _build(_syntax(layout, other)))
    builder.shared.insert(0, whole)
    return syntax


def _syntax(layout: Layout, builder: Builder) -> JsonSyntax:
    return JsonSyntax(builder, "declared", make_whitespace(builder, *layout))


def _build(syntax: JsonSyntax) -> int:
    """Return a state that calls every module, so that their masks allow for any caller."""
    builder = syntax.builder
    module = builder.module()
    end = builder.state(module, EXIT)
    start = syntax.document(module, any_json(), end)
    builder.link(start, CALL, syntax.modules[key_body_module], end)
    return start
