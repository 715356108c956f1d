"""Constrained decoding with Hugging Face transformers."""

from fsm_guide.integrations.transformers.generation import generate, stream
from fsm_guide.integrations.transformers.processor import LogitsProcessor
from fsm_guide.integrations.transformers.ranking import rank

__all__ = ["LogitsProcessor", "generate", "rank", "stream"]
