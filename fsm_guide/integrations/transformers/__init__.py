"""Constrained decoding with Hugging Face transformers."""

from fsm_guide.integrations.transformers.generation import generate, stream
from fsm_guide.integrations.transformers.processor import LogitsProcessor

__all__ = ["LogitsProcessor", "generate", "stream"]
