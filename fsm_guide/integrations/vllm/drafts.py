"""The speculative method "fsm_guide".

vLLM's own speculators guess in the workers. Ours guesses in the scheduler, where the guide already
is, with its budget and the end of the thought. The draft then goes to the workers with the step.
So nothing is compiled twice, all ranks see one draft, and a request without one costs no rows.
"""

from typing import Any

import torch
from vllm.config import VllmConfig
from vllm.utils.torch_utils import async_tensor_h2d
from vllm.v1.worker.gpu.model_runner import GPUModelRunner
from vllm.v1.worker.gpu.spec_decode import speculator_config
from vllm.v1.worker.gpu.spec_decode.speculator import BaseSpeculator

from fsm_guide.integrations.patches import check_uses, wrap
from fsm_guide.runtime.guide import DEFAULT_DRAFT_TOKENS

_METHOD = "fsm_guide"
_EMPTY = -1  # A slot without a token.


def install() -> None:
    check_uses(GPUModelRunner.execute_model, "update_requests")
    wrap(GPUModelRunner, "update_requests", _load_drafts)
    wrap(VllmConfig, "__post_init__", _schedule_in_turn)
    speculator_config.register_speculative_method(_METHOD, Config)


def n_drafts(vllm_config: Any) -> int:
    """Return the most tokens in one of our drafts, or 0 if the server does not use them."""
    spec = vllm_config.speculative_config
    return int(spec.num_speculative_tokens) if spec and spec.custom_method == _METHOD else 0


class Config(speculator_config.SpeculatorConfig):  # type: ignore[misc]
    speculator_class = f"{__name__}.Speculator"

    @classmethod
    def configure(cls, spec: Any) -> None:
        if spec.model is not None:
            raise ValueError(f'The speculative method "{_METHOD}" takes no model. Leave it out.')
        if spec.num_speculative_tokens is None:
            spec.num_speculative_tokens = DEFAULT_DRAFT_TOKENS
        super().configure(spec)


class Speculator(BaseSpeculator):  # type: ignore[misc]
    """Empties the slots after each step, for `_load_drafts` to fill."""

    def __init__(self, vllm_config: Any, device: Any) -> None:
        shape = vllm_config.scheduler_config.max_num_seqs, n_drafts(vllm_config)
        self._slots = torch.full(shape, _EMPTY, device=device)

    def init_cudagraph_manager(self, cudagraph_mode: Any) -> None:
        """It runs no model."""

    def capture(self) -> None:
        """It runs no model."""

    def propose(self, input_batch: Any, *_: Any, **__: Any) -> Any:
        return self._slots[: input_batch.num_reqs]


def _load_drafts(theirs: Any, runner: Any, scheduler_output: Any) -> None:
    """A worker takes only their lengths from the scheduler, and reads the ids from its slots."""
    theirs(runner, scheduler_output)
    scheduled = scheduler_output.scheduled_spec_decode_tokens
    if scheduled and (width := n_drafts(runner.vllm_config)):
        states = runner.req_states
        # The scheduler may pad a request's first step with _EMPTY, which no model can read.
        rows = [
            [states.req_id_to_index[name], *(max(each, 0) for each in draft)]
            + [_EMPTY] * (width - len(draft))
            for name, draft in scheduled.items()
        ]
        table = async_tensor_h2d(rows, runner.device, torch.int64)
        states.draft_tokens[table[:, 0]] = table[:, 1:]


def _schedule_in_turn(theirs: Any, config: Any) -> None:
    if n_drafts(config):
        if config.scheduler_config.async_scheduling:
            raise ValueError(
                f'The speculative method "{_METHOD}" needs the tokens of a step before it can '
                "plan the next one. Leave --async-scheduling out."
            )
        config.scheduler_config.async_scheduling = False
    theirs(config)
