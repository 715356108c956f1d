"""The processor for `vllm serve --logits-processors fsm_guide.integrations.vllm:LogitsProcessor`.

vLLM lets a processor refuse a request only in the front end, and cannot hold one back in the
engine. So the front end compiles, which decoding does not wait for, and the engine's processes
then find the index in the cache or in the bundle.
"""

import itertools
import threading
import weakref
from collections.abc import Mapping
from typing import Any

import torch
from vllm.v1.worker.gpu.sample import logits_processor

from fsm_guide import (
    BackgroundCompiler,
    Constraint,
    Reasoning,
    allocate_bitmask,
    apply_bitmask,
    from_request,
)
from fsm_guide.errors import FsmGuideError, TokenError, UsageError
from fsm_guide.integrations.callers import variables_in
from fsm_guide.integrations.served import ServedGuide
from fsm_guide.integrations.vllm_model import LOGGER, compiler_for, schema_options, stops_within
from fsm_guide.native import Int32s
from fsm_guide.runtime.bitmask import allow_only

__all__ = ["LogitsProcessor"]

_KEY = "fsm_guide"
_TOOL_FORMAT, _THINK_END, _BUDGET = _OPTIONS = [
    f"{_KEY}_{name}" for name in ("tool_format", "think_end", "max_tokens")
]
_front_ends: weakref.WeakKeyDictionary[Any, BackgroundCompiler] = weakref.WeakKeyDictionary()
_front_ends_lock = threading.Lock()


class LogitsProcessor(logits_processor.LogitsProcessor):  # type: ignore[misc]
    """Constrains each request that has `fsm_guide` among its extra arguments, and no other."""

    def __init__(self, vllm_config: Any, req_states: Any) -> None:
        self._compiler = compiler_for(vllm_config.model_config)
        self._config, self._states = vllm_config, req_states
        self._width = max(req_states.vocab_size, len(self._compiler.vocabulary))
        self._requests: dict[int, _Request] = {}  # By slot.

    @classmethod
    def validate_params(cls, sampling_params: Any) -> None:
        if _is_constrained(sampling_params):
            compiler, config = _front_end()
            index = compiler.submit(_constraint_of(sampling_params, config)).result()
            index.guide(max_tokens=sampling_params.extra_args.get(_BUDGET))

    def add_request(self, req_idx: int, sampling_params: Any) -> bool:
        self._requests.pop(req_idx, None)
        if _KEY not in (sampling_params.extra_args or {}):
            return False
        request = _Request(self._compiler, self._config, sampling_params, self._width)
        self._requests[req_idx] = request
        return True

    def apply(self, logits: Any, ctx: Any) -> Any:
        if self._requests.keys().isdisjoint(ctx.idx_mapping_np.tolist()):
            return logits
        # This is where the host waits for the device. A request's rows are adjacent: one for its
        # last token, and then one for each draft.
        columns = (ctx.expanded_idx_mapping, ctx.pos, ctx.input_ids)
        slots, positions, tokens = torch.stack([column.long() for column in columns]).tolist()
        bitmask = allocate_bitmask(len(slots), self._width)
        for slot, group in itertools.groupby(range(len(slots)), slots.__getitem__):
            first, *others = group
            length = positions[first] + 1
            # Nothing is sampled from a chunk of the prompt, or of an output that is being resumed.
            if slot in self._requests and length >= self._states.prefill_len.np[slot]:
                rows = slice(first, first + 1 + len(others))
                self._fill(slot, length, tokens[rows], bitmask[rows])
        apply_bitmask(logits, bitmask)
        # Where bad_words or min_tokens have banned every legal token, the constraint wins.
        for row in logits.amax(1).isneginf().nonzero().flatten().tolist():
            if slots[row] in self._requests:
                apply_bitmask(logits[row].zero_(), bitmask[row : row + 1])
        return logits

    def _fill(self, slot: int, length: int, inputs: list[int], rows: Int32s) -> None:
        request = self._requests[slot]
        start = int(self._states.prompt_len.np[slot]) + request.n_taken
        new = inputs[: length - start]
        if length - start > 1:
            new = self._states.all_token_ids.gpu[slot, start:length].tolist()
        request.fill(new, inputs[1:], rows)


class _Request:
    """A request's guide. Nothing here may raise, since that would stop the engine."""

    def __init__(
        self, compiler: BackgroundCompiler, config: Any, sampling_params: Any, width: int
    ) -> None:
        self.n_taken = 0
        self._served: ServedGuide | None = None
        self._budget, self._has_failed = sampling_params.extra_args.get(_BUDGET), False
        self._stops = stops_within(sampling_params.all_stop_token_ids, width)
        self._stops = self._stops or list(compiler.vocabulary.eos_token_ids)
        try:
            constraint = _constraint_of(sampling_params, config)
            self._future = compiler.submit(constraint)  # It loads while the prompt is read.
        except FsmGuideError as error:
            self._fail(error)

    def fill(self, new: list[int], drafts: list[int], rows: Int32s) -> None:
        """Take the `new` tokens, and fill a row for them and one for each draft."""
        self.n_taken += len(new)
        if not self._has_failed:
            try:
                if self._served is None:
                    guide = self._future.result().guide(max_tokens=self._budget)
                    self._served = ServedGuide(guide, LOGGER, self._stops)
                if not self._served.take_all(new):
                    raise TokenError(f"the tokens {new[-8:]} were sampled, but are not allowed")
                self._served.fill_chain(rows, drafts)
                return
            except FsmGuideError as error:
                self._fail(error)
        for words in rows:
            allow_only(words, self._stops)

    def _fail(self, error: FsmGuideError) -> None:
        LOGGER.error("Ending a request before its output is complete: %s", error)
        self._has_failed = True


def _is_constrained(sampling_params: Any) -> bool:
    arguments = sampling_params.extra_args or {}
    for name in arguments:
        if name.startswith(_KEY) and (name not in (_KEY, *_OPTIONS) or _KEY not in arguments):
            raise UsageError(
                f"{name} has no use here. Give {_KEY}, and with it any of {', '.join(_OPTIONS)}."
            )
    return _KEY in arguments


def _constraint_of(sampling_params: Any, config: Any) -> Constraint:
    arguments, server = sampling_params.extra_args, config.structured_outputs_config
    options = schema_options(server.disable_any_whitespace, server.disable_additional_properties)
    for name in ("structured_outputs", "thinking_token_budget"):
        if getattr(sampling_params, name) is not None:
            raise UsageError(f"the request has both {_KEY} and vLLM's own {name}. Keep one.")
    constraint = None
    if isinstance(body := arguments[_KEY], str | Mapping):
        constraint = from_request(body, arguments.get(_TOOL_FORMAT, "hermes"), **options)
    if constraint is None:
        raise UsageError(
            f"{_KEY} names no constraint. It must be a JSON object with json_schema, regex, "
            'grammar, structural_tag, response_format or tools, as in {"json_schema": SCHEMA}.'
        )
    if _THINK_END in arguments:
        return Reasoning(constraint, end=arguments[_THINK_END])
    return constraint


def _front_end() -> tuple[BackgroundCompiler, Any]:
    """Return the compiler and the config of the front end that is checking a request."""
    callers = variables_in("vllm.v1.engine.input_processor")  # `validate_params` gets no config.
    if (front_end := next((each["self"] for each in callers if "self" in each), None)) is None:
        raise FsmGuideError("fsm_guide cannot tell which model this version of vLLM is serving")
    with _front_ends_lock:
        if front_end not in _front_ends:
            _front_ends[front_end] = compiler_for(front_end.model_config)
        return _front_ends[front_end], front_end.vllm_config
