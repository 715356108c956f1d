"""A model's forward pass over a growing batch of sequences, any number of tokens at a time."""

import copy
import inspect
from collections.abc import Sequence
from typing import Any

import torch

from fsm_guide.errors import UsageError

_CACHE_NAMES = ("cache", "past_key_values", "cache_params")  # It depends on model and version.


def check_length(model: Any, n_tokens: int) -> int:
    """Refuse a prompt that is too long. Return how many tokens the model reads, or 0 if any."""
    context = getattr(model.config.get_text_config(), "max_position_embeddings", None) or 0
    if 0 < context < n_tokens + (not model.config.is_encoder_decoder):
        raise UsageError(f"A prompt has {n_tokens} tokens, and the model reads {context} at most.")
    return context


class Network:
    """Runs the columns that the model has not seen yet, and keeps its cache.

    Every row's output begins at the same column, so position 0 is the first token of each output.
    """

    def __init__(self, model: Any, prompts: Sequence[list[int]]) -> None:
        self._model = model
        inner = getattr(model, "_orig_mod", model)  # Under torch.compile,
        inner = inner.get_base_model() if hasattr(inner, "get_base_model") else inner  # and PEFT.
        self._parameters = inspect.signature(inner.forward).parameters
        self._is_recurrent = getattr(inner, "_is_stateful", False)
        self._has_attention = "mamba" not in model.config.model_type or hasattr(
            model.config, "num_attention_heads"
        )
        self._device = model.device
        self._carried: dict[str, Any] = {}  # Arguments that pass from one call to the next.
        self._cache: Any = None
        self._n_cached = 0
        self.n_passes = 0
        self.n_embeddings: int = model.get_input_embeddings().num_embeddings

        width = max(map(len, prompts))
        context = check_length(model, width)
        if model.config.is_encoder_decoder:
            self._ids_name = "decoder_input_ids"
            prompts = [self._encode(prompts, width)] * len(prompts)
            width = len(prompts[0])
        else:
            self._ids_name = "input_ids"
        self._width = width
        self._padding = [width - len(prompt) for prompt in prompts]
        self._prompts = [[0] * (width - len(prompt)) + prompt for prompt in prompts]
        self.n_left: int | None = context - width if context > 0 else None  # Of the context.

    @torch.inference_mode()  # type: ignore[untyped-decorator]
    def _encode(self, prompts: Sequence[list[int]], width: int) -> list[int]:
        """Run the encoder, and return the tokens that the decoder starts from."""
        mask = self._tensor([[1] * len(p) + [0] * (width - len(p)) for p in prompts])
        ids = self._tensor([p + [0] * (width - len(p)) for p in prompts])
        encoded = self._model.get_encoder()(input_ids=ids, attention_mask=mask)
        self._carried = {"encoder_outputs": encoded, "attention_mask": mask}
        config = self._model.generation_config
        start = config.decoder_start_token_id
        first = (config.bos_token_id if start is None else start, config.forced_bos_token_id)
        return [token_id for token_id in first if token_id is not None]

    def branched(self, n_rows: int) -> "Network":
        """Return a network whose rows all go on from this one's only row, and leave it be."""
        other, first = copy.copy(self), self._tensor([0] * n_rows)
        other._prompts, other._padding = self._prompts * n_rows, self._padding * n_rows
        other._carried = {}
        for name, value in self._carried.items():
            if name == "attention_mask":
                other._carried[name] = value[first]
            elif name == "encoder_outputs":
                other._carried[name] = type(value)(last_hidden_state=value.last_hidden_state[first])
            elif hasattr(value, "reorder_cache"):
                other._carried[name] = copy.deepcopy(value)
                other._carried[name].reorder_cache(first)
            else:
                other._n_cached = 0  # This kind of cache has no rows to repeat.
        return other

    @property
    def can_cut(self) -> bool:
        """Whether the cache can forget its latest tokens. That shows only after the first pass."""
        return not self._is_recurrent and getattr(self._cache, "is_croppable", False)

    def cut(self, position: int) -> None:
        """Forget the outputs from `position` on. The first call must forget nothing.

        From then on a sliding window keeps what it would drop, until the next call.
        """
        self._cache.activate_past_recording()
        self._cache.crop(self.n_unread(position))
        self._n_cached = self._width + position

    def n_unread(self, position: int) -> int:
        """Return how many columns a pass must read, to give the logits for `position`."""
        return self._width + position - self._n_cached

    def logits(self, outputs: Sequence[list[int]], positions: list[int]) -> Any:
        """Return float32 [rows, positions, width]: the logits for the tokens at `positions`.

        The positions ascend, within a call and from one to the next. An output that does not
        reach the last of them is padded, and its logits from there on mean nothing.
        """
        if self._is_recurrent and self._n_cached:  # Its state takes one token at a time.
            first = self._n_cached - self._width + 1
            steps = [self._run(outputs, [position]) for position in range(first, positions[-1] + 1)]
            return torch.cat([steps[position - first] for position in positions], dim=1)
        return self._run(outputs, positions)

    def _run(self, outputs: Sequence[list[int]], positions: list[int]) -> Any:
        start, end = self._n_cached, self._width + positions[-1]
        first = max(start - self._width, 0)
        rows = [
            prompt[start:] + output[first : positions[-1]]
            for prompt, output in zip(self._prompts, outputs, strict=True)
        ]
        arguments = dict(self._carried, use_cache=True)
        arguments[self._ids_name] = self._tensor([r + [0] * (end - start - len(r)) for r in rows])
        if any(self._padding) and (self._has_attention or not start):
            offsets = torch.arange(end, device=self._device) - self._tensor(self._padding)[:, None]
            arguments["attention_mask"] = (offsets >= 0).long()
            if "position_ids" in self._parameters:
                arguments["position_ids"] = offsets[:, start:].clamp(min=0)
        columns: Any = [self._width + position - 1 - start for position in positions]
        if "logits_to_keep" in self._parameters:  # The output layer is a good part of a pass.
            arguments["logits_to_keep"] = self._tensor(columns) if len(columns) > 1 else 1
            columns = slice(None)
        found = self._model(**arguments, return_dict=True)
        self.n_passes += 1
        for name in _CACHE_NAMES:
            if name in found:
                self._cache = self._carried[name] = found[name]
                self._n_cached = end
                self._is_recurrent |= any(getattr(found[name], "is_linear", ()))
                break
        return found.logits[:, columns].float()

    def _tensor(self, values: Any) -> Any:
        return torch.tensor(values, device=self._device)
