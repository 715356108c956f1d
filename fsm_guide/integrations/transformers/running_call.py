"""What the `generate` call that is running knows, and does not tell its logits processors.

Token histories alone cannot tell the next step of one call from a new call whose prompt is the
last call's output. The call's own variables can. They are no public interface, so a processor
must also work, by history alone, when they are not found.
"""

import inspect
import sys
from dataclasses import dataclass
from types import FrameType
from typing import Any

import torch
import transformers

_GENERATE = inspect.unwrap(transformers.GenerationMixin.generate).__code__


@dataclass(frozen=True, slots=True)
class RunningCall:
    prompts: Any  # A tensor [rows, length], padding included.
    start: int  # The first column that the constraint covers.
    copies: int  # Adjacent rows per prompt.
    beams: int
    max_length: int | None  # Of a row, with its prompt.
    is_drafting: bool  # Whether an assistant model is the one asking.


def running_call() -> RunningCall | None:
    """Describe the `generate` call that this thread is in, if there is one."""
    frame, is_drafting = _generate_frame()
    variables = {} if frame is None else frame.f_locals
    prompts, config = variables.get("input_ids"), variables.get("generation_config")
    if not isinstance(prompts, torch.Tensor) or prompts.ndim != 2 or config is None:
        return None
    start = prompts.shape[1]
    if start == 1 and getattr(config, "forced_bos_token_id", None) is not None:
        start = 2  # BART's <s>, or a target language: part of the prompt in all but name.
    beams = config.num_beams or 1
    copies = max(beams, config.num_return_sequences or 1)
    return RunningCall(prompts, start, copies, beams, config.max_length, is_drafting)


def _generate_frame() -> tuple[FrameType | None, bool]:
    """Find the nearest `generate` frame; if it drafts for another, that one, and say so."""
    found = None
    is_drafting = False
    frame: FrameType | None = sys._getframe(2)
    while frame is not None:
        if frame.f_code is _GENERATE:
            if is_drafting:
                return frame, True
            found = found or frame
        elif found is not None and frame.f_code.co_name == "get_candidates":
            is_drafting = True
        frame = frame.f_back
    return found, False
