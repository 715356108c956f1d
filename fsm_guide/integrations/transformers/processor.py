"""The logits processor for `model.generate`."""

import functools
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

from fsm_guide import Index
from fsm_guide.errors import BitmaskError, TokenError, UsageError
from fsm_guide.integrations.histories import Histories, Status
from fsm_guide.integrations.local import replay
from fsm_guide.integrations.transformers.logits import likeliest, mask_scores, observe
from fsm_guide.integrations.transformers.running_call import RunningCall, running_call
from fsm_guide.results.result import DEFAULT_THRESHOLD, Observation, Result, checked_threshold

_N_LIKELIEST = 64  # A processor never sees which token is picked, so it notes this many candidates.
_NOT_PAGED = (
    'Continuous batching (generate_batch, cache_implementation="paged") calls no processor: for '
    "many prompts, use fsm_guide's generate with a batch_size."
)


class LogitsProcessor(transformers.LogitsProcessor):  # type: ignore[misc]
    """Forbids every token that would break a constraint.

    `index` constrains all the prompts; a list gives each prompt its own index, or None. One
    processor serves any number of `generate` calls, in any decoding mode and from any thread.
    `max_tokens` is a budget within which every output ends validly. With `record`, `results`
    gives each field's kept probability, and flags those under `threshold`.
    """

    supports_continuous_batching = False  # That path shows a processor no history.

    def __init__(
        self,
        index: Index | Sequence[Index | None] | None,
        *,
        max_tokens: int | None = None,
        record: bool = False,
        threshold: float = DEFAULT_THRESHOLD,
    ) -> None:
        self._indexes = _listed(index)
        self._max_tokens = max_tokens
        self._record = record
        self._threshold = checked_threshold(threshold)
        self._thread = threading.local()
        self._latest = _State(self._indexes, max_tokens)
        for each in filter(None, self._indexes):
            each.guide(max_tokens)  # Refuses a budget that is too small.

    def generate(self, model: Any, *arguments: Any, **options: Any) -> list[Result | None]:
        """Call `model.generate` with this processor last, and return `results` of its rows.

        Where transformers would leave the processor out, this raises `UsageError`.
        """
        if options.get("cache_implementation") == "paged":
            raise UsageError(_NOT_PAGED)
        self._state().prompts = None
        others = options.pop("logits_processor", None) or ()
        processors = transformers.LogitsProcessorList([*others, self])
        return self.results(model.generate(*arguments, logits_processor=processors, **options))

    def reset(self) -> None:
        """Take the next rows as prompts. Only a hand-written loop may need this."""
        self._state().histories.reset()

    def __deepcopy__(self, memo: Any) -> "LogitsProcessor":
        return self  # Its state follows from the rows, and the user will ask this one for results.

    def __reduce__(self) -> tuple[Any, ...]:
        """Let a processor travel to a worker process, where it starts as if it had not run."""
        options: dict[str, Any] = {"max_tokens": self._max_tokens, "record": self._record}
        return functools.partial(type(self), threshold=self._threshold, **options), (self._indexes,)

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        """Return a masked copy of `scores`: prompt lookup passes the same tensor many times."""
        rows = input_ids.numpy(force=True)
        shape = scores.shape
        if rows.ndim != 2 or len(shape) != 2 or len(rows) != shape[0]:
            raise BitmaskError(
                f"input_ids has shape {rows.shape} and scores {tuple(shape)}, but they must be "
                "[rows, length] and [rows, vocabulary]"
            )
        state = self._state()
        call = running_call()
        if call is None:
            outputs = state.histories.outputs_of(rows)
        elif _is_exempt(call, rows):
            return scores
        else:
            outputs = rows[:, call.start :]
        if not outputs.shape[1]:
            self._begin(state, rows, call)
        bitmask, statuses = state.histories.masks(outputs, shape[1])
        if self._record and not (call is not None and call.is_drafting):
            for row, status in enumerate(statuses):
                if status is Status.ACTIVE:
                    step = scores[row : row + 1], bitmask[row : row + 1]
                    seen = observe(*step), likeliest(*step, _N_LIKELIEST)
                    state.observations[self._key(rows[row], row, len(rows))] = seen
        masked, empty = mask_scores(scores, bitmask)
        if empty:
            self._handle_empty_rows(masked, empty, statuses, call)
        return masked

    def results(self, sequences: Any) -> list[Result | None]:
        """Judge what the last `generate` call returned: a `Result` for each row, or None if free.

        A processor is never shown the last token, so it cannot tell alone which rows have ended.
        """
        state = getattr(self._thread, "state", self._latest)
        if state.prompts is None:
            raise UsageError(
                "this processor has not run, so nothing is constrained. Pass it to model.generate "
                f"first. {_NOT_PAGED}"
            )
        rows = getattr(sequences, "sequences", sequences)
        rows = rows.numpy(force=True) if isinstance(rows, torch.Tensor) else np.asarray(rows)
        start = state.prompts.shape[1]
        prompts = {tuple(prompt) for prompt in state.prompts.tolist()}
        if (
            rows.ndim != 2
            or len(rows) % len(self._indexes)
            or not prompts.issuperset(map(tuple, rows[:, :start].tolist()))
        ):
            raise UsageError(
                f"results takes all that the last generate call returned, prompts too. {_NOT_PAGED}"
            )
        return [self._result(state, rows, row, start) for row in range(len(rows))]

    def _state(self) -> "_State":
        try:
            state: _State = self._thread.state
        except AttributeError:
            state = self._thread.state = _State(self._indexes, self._max_tokens)
        return state

    def _group_of(self, row: int, n_rows: int) -> int:
        return row * len(self._indexes) // n_rows

    def _key(self, history: NDArray[Any], row: int, n_rows: int) -> tuple[int, int]:
        return self._group_of(row, n_rows), hash(history.astype(np.int64, copy=False).tobytes())

    def _begin(self, state: "_State", prompts: NDArray[Any], call: RunningCall | None) -> None:
        state.prompts = prompts.copy()
        state.observations.clear()
        self._latest = state
        if call is None:
            return
        n_prompts = len(prompts) // call.copies
        if len(self._indexes) not in (1, n_prompts, len(prompts) if call.beams == 1 else 1):
            raise UsageError(
                f"the batch has {n_prompts} prompts, but there are {len(self._indexes)} indexes. "
                "Give one index for all the prompts, or a list with an index or None for each."
            )
        if self._max_tokens and call.max_length and call.max_length < call.start + self._max_tokens:
            raise UsageError(
                f"generate stops after {call.max_length - call.start} tokens, which would cut off "
                f"an output that the budget max_tokens={self._max_tokens} allows. Raise "
                "max_new_tokens."
            )

    def _handle_empty_rows(
        self, masked: Any, empty: list[int], statuses: list[Status], call: RunningCall | None
    ) -> None:
        """Keep rows that nobody will read fit for sampling, and report a row that is stuck."""
        beams = 1 if call is None else call.beams
        for row in empty:
            index = self._indexes[self._group_of(row, len(masked))]
            if index is None:
                continue
            if statuses[row] is Status.ENDED or (call is not None and call.is_drafting):
                masked[row, min(index.vocabulary.eos_token_ids[0], masked.shape[1] - 1)] = 0
                continue
            # One beam may die while its siblings go on.
            siblings = range(row - row % beams, row - row % beams + beams)
            if all(other in empty or statuses[other] is Status.ENDED for other in siblings):
                raise _stuck(row, masked.shape[1], len(index.vocabulary))

    def _result(self, state: "_State", rows: NDArray[Any], row: int, start: int) -> Result | None:
        index = self._indexes[self._group_of(row, len(rows))]
        if index is None:
            return None
        guide, fault = replay(index, self._max_tokens, rows[row, start:].tolist())
        observations = []
        for column, token_id in enumerate(guide.tokens if self._record else (), start):
            key = self._key(rows[row, :column], row, len(rows))
            seen, logprobs = state.observations.get(key, (None, {}))
            observations.append(seen and seen._replace(logprob=logprobs.get(token_id)))
        recorded = observations if self._record else None
        return Result(guide, recorded, threshold=self._threshold, fault=fault)


class _State:
    """What one thread's current call has shown the processor."""

    def __init__(self, indexes: tuple[Index | None, ...], max_tokens: int | None) -> None:
        self.histories = Histories(indexes, max_tokens)
        self.prompts: NDArray[Any] | None = None
        # By index and history, each with the log-probabilities of the likeliest tokens.
        self.observations: dict[tuple[int, int], tuple[Observation, dict[int, float]]] = {}


def _listed(indexes: Any) -> tuple[Index | None, ...]:
    entries = tuple(indexes) if isinstance(indexes, list | tuple) else (indexes,)
    if not entries:
        raise UsageError("the list of indexes is empty. Give an Index or None for each prompt.")
    for entry in entries:
        if not isinstance(entry, Index | None):
            raise UsageError(
                "LogitsProcessor takes an Index, or a list with an Index or None for each "
                f"prompt, not a {type(entry).__name__}. Call fsm_guide.compile first."
            )
    return entries


def _is_exempt(call: RunningCall, rows: NDArray[Any]) -> bool:
    """Tell whether this step is a forced first token, or a draft in another vocabulary.

    Leaving a draft free is safe, because every draft comes back to be verified.
    """
    if rows.shape[1] < call.start:
        return call.is_drafting or rows.shape[1] == call.prompts.shape[1]
    if not call.is_drafting:
        return False
    return not np.array_equal(rows[:, : call.prompts.shape[1]], call.prompts.numpy(force=True))


def _stuck(row: int, width: int, n_tokens: int) -> TokenError:
    message = (
        f"Row {row} cannot go on: another logits processor has banned every token that the "
        "constraint allows here. Look at min_new_tokens, min_length, no_repeat_ngram_size, "
        "bad_words_ids, suppress_tokens and forced_eos_token_id, in the call and in the model's "
        "generation config."
    )
    if width < n_tokens:
        message += f" Or the model lacks them: it has {width} logits for {n_tokens} tokens."
    return TokenError(message)
