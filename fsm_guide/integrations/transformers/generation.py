"""`generate` and `stream`: a prompt and a constraint in, a validated value out."""

import codecs
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, overload

import fsm_guide as fg
from fsm_guide.errors import UsageError
from fsm_guide.integrations.transformers import prompts
from fsm_guide.integrations.transformers.logits import Sampler
from fsm_guide.integrations.transformers.loop import Row, passes
from fsm_guide.integrations.transformers.network import Network
from fsm_guide.integrations.transformers.options import Options
from fsm_guide.integrations.transformers.prompts import Prompt
from fsm_guide.results.log import ResultLog
from fsm_guide.results.result import Result, spell


@overload
def generate(
    model: Any,
    tokenizer: Any,
    prompt: str | Sequence[Mapping[str, Any]],
    constraint: Any,
    **options: Any,
) -> Result: ...
@overload
def generate(
    model: Any, tokenizer: Any, prompt: Sequence[Prompt], constraint: Any, **options: Any
) -> list[Result]: ...
def generate(
    model: Any, tokenizer: Any, prompt: Any, constraint: Any, **options: Any
) -> Result | list[Result]:
    """Run a transformers model under a constraint, and return what it wrote.

    `prompt` is a user's message or a list of chat messages; a list of either is a batch.
    `constraint` is a constraint, an index, or what `JsonSchema` takes; a batch may have a list.
    For one prompt, a cut-off output raises `TruncatedError`, and an invalid one
    `ValidationError`. In a batch, each row's `Result` holds its own error.

    Options:
        max_new_tokens: where an output is cut off, EOS included. 512 by default.
        max_tokens: a budget: the output is steered to end validly within so many tokens.
        do_sample, temperature, top_k, top_p, min_p, repetition_penalty: as in transformers,
            and by default from the model's generation config. A temperature turns sampling on.
        seed: makes sampling repeatable, without touching torch's own generator.
        chat, chat_template_kwargs: whether and how the chat template is applied.
        free_text_tokens: first let the model answer freely, in so many tokens at most.
        format_request: the message that then asks for the format.
        skip_forced: False asks the model about every token, even where it has no choice.
        record, threshold: whether to record kept probability, and under what a field is flagged.
        log: a `ResultLog` or a path, to which every result is added, cut-off ones too.
        cache, limits: as in `fsm_guide.compile`.
    """
    settings = Options.of(options)
    if isinstance(prompt, list | tuple) and not prompts.is_prompt(prompt):
        return _Job(model, tokenizer, prompt, constraint, settings).finish() if prompt else []
    (result,) = _Job(model, tokenizer, [prompt], constraint, settings).finish()
    result.raise_for_status()
    return result


def stream(model: Any, tokenizer: Any, prompt: Prompt, constraint: Any, **options: Any) -> "Stream":
    """Like `generate` for one prompt, but return the text piece by piece, as it is written."""
    return Stream(_Job(model, tokenizer, [prompt], constraint, Options.of(options)))


class Stream(Iterator[str]):
    """Pieces of whole characters. If the output is cut off or invalid, the error follows them."""

    def __init__(self, job: "_Job") -> None:
        self._job = job
        self._pieces = self._run()

    def __next__(self) -> str:
        return next(self._pieces)

    @property
    def result(self) -> Result:
        """The outcome. Whatever has not been written yet is written first."""
        return self._job.finish()[0]

    def _run(self) -> Iterator[str]:
        (row,) = self._job.rows
        decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        n_sent = 0
        is_running = True
        while is_running:
            is_running = self._job.step()
            data = b"".join(spell(row.vocabulary, row.token_ids))
            if piece := decoder.decode(data[n_sent:]):
                yield piece
            n_sent = len(data)
        self.result.raise_for_status()


class _Job:
    """One batch. Every argument is checked before the model runs."""

    def __init__(
        self, model: Any, tokenizer: Any, batch: Sequence[Prompt], constraint: Any, options: Options
    ) -> None:
        if not hasattr(model, "generation_config") or not hasattr(tokenizer, "all_special_tokens"):
            raise UsageError(
                f"expected a transformers model that can generate and then its tokenizer, not a "
                f"{type(model).__name__} and a {type(tokenizer).__name__}"
            )
        log = options.log
        self._log = log if isinstance(log, ResultLog | None) else ResultLog(log)
        sampler = Sampler(options, model.generation_config)
        encoded = [prompts.encode_prompt(tokenizer, prompt, options) for prompt in batch]
        indexes = _indexes(model, tokenizer, constraint, len(batch), options)
        for index in set(indexes):
            index.guide(options.max_tokens)  # Refuses a budget that is too small.
        self._free_texts: Sequence[str | None] = [None] * len(batch)
        if options.free_text_tokens is not None:
            self._free_texts = answers = _answer_freely(model, tokenizer, batch, indexes, options)
            for row, (prompt, answer, index) in enumerate(
                zip(batch, answers, indexes, strict=True)
            ):
                request = options.format_request or _format_request(index.constraint)
                prompt = prompts.follow_up(tokenizer, prompt, answer, request, options)
                encoded[row] = prompts.encode_prompt(tokenizer, prompt, options)
        network = Network(model, encoded)
        self.rows = [Row(i, ids, options, network) for i, ids in zip(indexes, encoded, strict=True)]
        self._passes = passes(network, self.rows, sampler)
        self._results: list[Result] = []

    def step(self) -> bool:
        """Go on to the next forward pass, and tell whether there is one."""
        return next(self._passes, False) is None

    def finish(self) -> list[Result]:
        if not self._results:
            while self.step():
                pass
            self._results = list(map(Row.result, self.rows, self._free_texts))
            if self._log is not None:
                self._log.write(self._results)
        return self._results


def _indexes(
    model: Any, tokenizer: Any, constraint: Any, n_prompts: int, options: Options
) -> list[fg.Index]:
    if not isinstance(constraint, list | tuple):
        return [prompts.index_for(model, tokenizer, constraint, options)] * n_prompts
    if len(constraint) != n_prompts:
        raise UsageError(
            f"there are {n_prompts} prompts and {len(constraint)} constraints. Give one "
            "constraint for all the prompts, or one for each; for a choice of texts, fg.Choice."
        )
    return [prompts.index_for(model, tokenizer, each, options) for each in constraint]


def _answer_freely(
    model: Any, tokenizer: Any, batch: Sequence[Prompt], indexes: list[fg.Index], options: Options
) -> list[str]:
    """Return each prompt's unconstrained answer. It is only a draft, so it may be cut off."""
    free = dataclasses.replace(
        options,
        max_new_tokens=options.free_text_tokens,
        max_tokens=None,
        free_text_tokens=None,
        record=False,
        skip_forced=False,
        log=None,
    )
    anything = fg.compile(fg.Regex("(?s).*"), indexes[0].vocabulary, cache=options.cache)
    job = _Job(model, tokenizer, batch, anything, free)
    job.finish()
    return [row.vocabulary.decode(row.token_ids).decode(errors="ignore") for row in job.rows]


def _format_request(constraint: fg.Constraint) -> str:
    """Ask for a restatement and no more: shown an enum, a small model copies its first member."""
    if isinstance(constraint, fg.JsonSchema):
        return "Now give that answer as JSON."
    return "Now give just that answer, with nothing else."
