"""Constrained decoding by table lookup."""

import importlib
from typing import TYPE_CHECKING

from fsm_guide.errors import (
    BitmaskError,
    ConstraintError,
    FsmGuideError,
    FsmGuideWarning,
    IndexFileError,
    LimitError,
    TokenError,
    TruncatedError,
    UnsatisfiableError,
    UnsupportedError,
    UsageError,
    ValidationError,
    VocabularyError,
)
from fsm_guide.index.index import Index
from fsm_guide.limits import Limits
from fsm_guide.runtime.batch import advance_guides, fill_bitmasks
from fsm_guide.runtime.bitmask import allocate_bitmask, apply_bitmask
from fsm_guide.runtime.guide import Guide
from fsm_guide.vocabulary.vocabulary import Vocabulary

# The rest is imported on first use, so that a process which only loads indexes starts sooner.
if TYPE_CHECKING:
    from fsm_guide.advice.lint import Finding, check_schema
    from fsm_guide.advice.prompts import instructions
    from fsm_guide.bulk.many import compile_many
    from fsm_guide.compiler import compile
    from fsm_guide.constraints.base import Constraint
    from fsm_guide.constraints.grammar import Grammar
    from fsm_guide.constraints.json_schema import JsonSchema
    from fsm_guide.constraints.reasoning import Reasoning
    from fsm_guide.constraints.requests import from_request
    from fsm_guide.constraints.tags import StructuralTag
    from fsm_guide.constraints.text import Choice, Fsm, Regex
    from fsm_guide.constraints.tool_formats import ToolFormat
    from fsm_guide.constraints.tools import ToolCalls
    from fsm_guide.index.bundle import Bundle
    from fsm_guide.results.log import ResultLog
    from fsm_guide.results.result import Result
    from fsm_guide.service.background import BackgroundCompiler
else:
    _HOMES = {
        "BackgroundCompiler": "service.background",
        "Bundle": "index.bundle",
        "Choice": "constraints.text",
        "Constraint": "constraints.base",
        "Finding": "advice.lint",
        "Fsm": "constraints.text",
        "Grammar": "constraints.grammar",
        "JsonSchema": "constraints.json_schema",
        "Reasoning": "constraints.reasoning",
        "Regex": "constraints.text",
        "Result": "results.result",
        "ResultLog": "results.log",
        "StructuralTag": "constraints.tags",
        "ToolCalls": "constraints.tools",
        "ToolFormat": "constraints.tool_formats",
        "check_schema": "advice.lint",
        "compile": "compiler",
        "compile_many": "bulk.many",
        "from_request": "constraints.requests",
        "instructions": "advice.prompts",
    }

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'fsm_guide' has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(f"fsm_guide.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "BackgroundCompiler",
    "BitmaskError",
    "Bundle",
    "Choice",
    "Constraint",
    "ConstraintError",
    "Finding",
    "Fsm",
    "FsmGuideError",
    "FsmGuideWarning",
    "Grammar",
    "Guide",
    "Index",
    "IndexFileError",
    "JsonSchema",
    "LimitError",
    "Limits",
    "Reasoning",
    "Regex",
    "Result",
    "ResultLog",
    "StructuralTag",
    "TokenError",
    "ToolCalls",
    "ToolFormat",
    "TruncatedError",
    "UnsatisfiableError",
    "UnsupportedError",
    "UsageError",
    "ValidationError",
    "Vocabulary",
    "VocabularyError",
    "advance_guides",
    "allocate_bitmask",
    "apply_bitmask",
    "check_schema",
    "compile",
    "compile_many",
    "fill_bitmasks",
    "from_request",
    "instructions",
]
