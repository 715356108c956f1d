"""Constrained decoding by table lookup."""

import importlib
from typing import TYPE_CHECKING

from fsm_guide import errors
from fsm_guide._util.processes import fork_guard as _fork_guard
from fsm_guide.errors import *  # noqa: F403

# Each name is imported on first use, so that a process loads only what it calls.
if TYPE_CHECKING:
    from fsm_guide.advice.lint import Finding as Finding
    from fsm_guide.advice.lint import check_schema as check_schema
    from fsm_guide.advice.prompts import instructions as instructions
    from fsm_guide.api import compile as compile
    from fsm_guide.bundle import Bundle as Bundle
    from fsm_guide.chat.reasoning import Reasoning as Reasoning
    from fsm_guide.chat.requests import from_request as from_request
    from fsm_guide.chat.tags import StructuralTag as StructuralTag
    from fsm_guide.chat.tool_formats import ToolFormat as ToolFormat
    from fsm_guide.chat.tools import ToolCalls as ToolCalls
    from fsm_guide.constraints.base import Constraint as Constraint
    from fsm_guide.constraints.grammar import Grammar as Grammar
    from fsm_guide.constraints.json_schema import JsonSchema as JsonSchema
    from fsm_guide.constraints.text import Choice as Choice
    from fsm_guide.constraints.text import Fsm as Fsm
    from fsm_guide.constraints.text import Regex as Regex
    from fsm_guide.constraints.text import Substring as Substring
    from fsm_guide.index import Index as Index
    from fsm_guide.limits import Limits as Limits
    from fsm_guide.results.log import ResultLog as ResultLog
    from fsm_guide.results.result import Result as Result
    from fsm_guide.runtime.batch import advance_guides as advance_guides
    from fsm_guide.runtime.batch import fill_bitmasks as fill_bitmasks
    from fsm_guide.runtime.bitmask import allocate_bitmask as allocate_bitmask
    from fsm_guide.runtime.bitmask import apply_bitmask as apply_bitmask
    from fsm_guide.runtime.guide import Guide as Guide
    from fsm_guide.vocabulary.vocabulary import Vocabulary as Vocabulary
    from fsm_guide.workers.background import BackgroundCompiler as BackgroundCompiler
    from fsm_guide.workers.many import compile_many as compile_many
else:
    _NAMES = {
        "advice.lint": "Finding check_schema",
        "advice.prompts": "instructions",
        "bundle": "Bundle",
        "api": "compile",
        "constraints.base": "Constraint",
        "chat.reasoning": "Reasoning",
        "chat.requests": "from_request",
        "chat.tags": "StructuralTag",
        "chat.tool_formats": "ToolFormat",
        "chat.tools": "ToolCalls",
        "constraints.grammar": "Grammar",
        "constraints.json_schema": "JsonSchema",
        "constraints.text": "Choice Fsm Regex Substring",
        "index": "Index",
        "limits": "Limits",
        "results.log": "ResultLog",
        "results.result": "Result",
        "runtime.batch": "advance_guides fill_bitmasks",
        "runtime.bitmask": "allocate_bitmask apply_bitmask",
        "runtime.guide": "Guide",
        "vocabulary.vocabulary": "Vocabulary",
        "workers.background": "BackgroundCompiler",
        "workers.many": "compile_many",
    }
    _HOMES = {name: home for home, names in _NAMES.items() for name in names.split()}
    __all__ = [*_HOMES, *(name for name in vars(errors) if name[0].isupper())]  # noqa: PLE0604

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'fsm_guide' has no attribute {name!r}")
        with _fork_guard():
            globals()[name] = getattr(importlib.import_module(f"fsm_guide.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return __all__
