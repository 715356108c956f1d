"""The options of `generate` and `stream`."""

import dataclasses
import math
import numbers
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from fsm_guide._util.arguments import whole_number
from fsm_guide.errors import UsageError
from fsm_guide.integrations.local import token_limit
from fsm_guide.limits import Limits
from fsm_guide.results.log import ResultLog
from fsm_guide.results.result import DEFAULT_THRESHOLD, checked_threshold
from fsm_guide.rollout import BundleLocation
from fsm_guide.storage.store import DEFAULT_CACHE, CacheLocation

_RANGES = {
    "free_text_tokens": (numbers.Integral, 1, math.inf),
    "batch_size": (numbers.Integral, 1, math.inf),
    "num_return_sequences": (numbers.Integral, 1, math.inf),
    "top_k": (numbers.Integral, 0, math.inf),
    "seed": (numbers.Integral, 0, 2**63),
    "temperature": (numbers.Real, 0, 1e6),
    "top_p": (numbers.Real, 0, 1),
    "min_p": (numbers.Real, 0, 1),
    "repetition_penalty": (numbers.Real, 1e-6, 1e6),
}
_TYPES: dict[str, tuple[Any, str]] = {
    **dict.fromkeys(
        ("chat", "show_tools", "skip_forced", "record", "progress"), (bool, "True or False")
    ),
    **dict.fromkeys(("do_sample", "drafts"), (bool | None, "True or False")),
    "chat_template_kwargs": (Mapping | None, "a dict"),
    "format_request": (str | None, "a str"),
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    """None leaves a sampling setting to the model's generation config."""

    max_new_tokens: int | None = None
    max_tokens: int | None = None
    do_sample: bool | None = None
    temperature: float | None = None
    top_k: int | None = None
    top_p: float | None = None
    min_p: float | None = None
    repetition_penalty: float | None = None
    seed: int | None = None
    num_return_sequences: int | None = None
    chat: bool = True
    chat_template_kwargs: Mapping[str, Any] | None = None
    show_tools: bool = True
    free_text_tokens: int | None = None
    format_request: str | None = None
    skip_forced: bool = True
    drafts: bool | None = None
    record: bool = True
    threshold: float = DEFAULT_THRESHOLD
    log: ResultLog | str | os.PathLike[str] | None = None
    cache: CacheLocation = DEFAULT_CACHE
    limits: Limits | None = None
    bundle: BundleLocation = None
    bundle_only: bool = False
    batch_size: int | None = None
    progress: bool = True
    retries: int = 0

    @classmethod
    def of(cls, given: dict[str, Any]) -> "Options":
        names = [field.name for field in dataclasses.fields(cls)]
        for name in given:
            if name not in names:
                raise UsageError(
                    f"{name} is not an option here. The options are {', '.join(names)}. For the "
                    "others of transformers, pass a LogitsProcessor to model.generate."
                )
        return cls(**given)

    def __post_init__(self) -> None:
        for name, (kind, low, high) in _RANGES.items():
            value = getattr(self, name)
            is_number = isinstance(value, kind) and not isinstance(value, bool)
            if value is not None and not (is_number and low <= value <= high):
                noun = "an integer" if kind is numbers.Integral else "a number"
                bounds = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
                raise UsageError(f"{name} is {value!r}, but must be {noun} {bounds}")
        for name, (kinds, noun) in _TYPES.items():
            if not isinstance(value := getattr(self, name), kinds):
                raise UsageError(f"{name} is {value!r:.60}, but must be {noun}")
        checked_threshold(self.threshold)
        whole_number(self.retries, "retries")
        if self.format_request is not None and self.free_text_tokens is None:
            raise UsageError("format_request follows a free answer, so it needs free_text_tokens")
        token_limit(self.max_new_tokens, self.max_tokens)

    @property
    def limit(self) -> int:
        return token_limit(self.max_new_tokens, self.max_tokens)

    def asks_for_sampling(self, by_default: bool) -> bool:
        is_repeated = (self.num_return_sequences or 1) > 1
        if is_repeated and (self.temperature == 0 or self.do_sample is False):
            raise UsageError(
                "num_return_sequences needs sampling, or all the sequences would be the same: "
                "drop do_sample=False and temperature=0"
            )
        if self.temperature == 0:
            return False
        implied = bool(self.temperature or self.top_k or self.top_p is not None or self.min_p)
        if self.do_sample is None:
            return implied or is_repeated or by_default
        if implied and not self.do_sample:
            raise UsageError(
                "temperature, top_k, top_p and min_p need sampling: drop do_sample=False"
            )
        return self.do_sample
