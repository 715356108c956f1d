"""From prompts and constraints to results: in batches, after a free answer, and with retries."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import fsm_guide as fg
from fsm_guide.errors import UsageError
from fsm_guide.integrations.chats import Prompt, follow_template
from fsm_guide.integrations.local import FREE_TEXT, constraint_of
from fsm_guide.integrations.transformers import prompts
from fsm_guide.integrations.transformers.drafts import cost_on
from fsm_guide.integrations.transformers.logits import Sampler
from fsm_guide.integrations.transformers.loop import passes
from fsm_guide.integrations.transformers.network import Network, check_length
from fsm_guide.integrations.transformers.options import Options
from fsm_guide.integrations.transformers.row import Row
from fsm_guide.results.log import ResultLog
from fsm_guide.results.result import Result, refusal_of
from fsm_guide.workers.progress import progress_bar


@dataclass(frozen=True, slots=True)
class Request:
    prompt: Prompt
    token_ids: list[int]
    text: str  # Those tokens, as the model reads them.
    index: fg.Index
    free_text: str | None = None


class Batch:
    """Requests that go through the model together."""

    def __init__(
        self, model: Any, requests: Sequence[Request], options: Options, sampler: Sampler
    ) -> None:
        network = Network(model, [request.token_ids for request in requests])
        self._requests = requests
        self.rows = [
            Row(each.index, each.token_ids, options, network, sampler.for_row())
            for each in requests
        ]
        self._passes = passes(network, self.rows, cost_on(model, options.drafts))

    def step(self) -> bool:
        """Go on to the next forward pass, and tell whether there is one."""
        return next(self._passes, False) is None

    def finish(self) -> list[Result]:
        while self.step():
            pass
        pairs = zip(self.rows, self._requests, strict=True)
        return [row.result(prompt=each.text, free_text=each.free_text) for row, each in pairs]


class Job:
    """One call of `generate` or `stream`. Every argument is checked before the model runs."""

    def __init__(
        self, model: Any, tokenizer: Any, batch: Sequence[Prompt], constraint: Any, options: Options
    ) -> None:
        prompts.check_pair(model, tokenizer)
        self._model, self._tokenizer, self._options = model, tokenizer, options
        log = options.log
        self._log = log if isinstance(log, ResultLog | None) else ResultLog(log)
        self._sampler = Sampler(options, model.generation_config)
        self._compiled: dict[tuple[int, fg.Constraint], fg.Index] = {}
        requests = list(map(self._request, batch, self._constraints(constraint, len(batch))))
        for index in {request.index for request in requests}:
            index.guide(options.max_tokens)  # Refuses a budget that is too small.
        copies = range(options.num_return_sequences or 1)
        self.requests = [each for each in requests for _ in copies]

    def run(self) -> list[Result]:
        total, results = len(self.requests), []
        size = self._options.batch_size or total
        with progress_bar("generating", total, self._options.progress and size < total) as advance:
            for start in range(0, total, size):
                done = self._with_retries(self.after_free_text(self.requests[start : start + size]))
                results += done
                advance(len(done))
        return results

    def begin(self, requests: Sequence[Request]) -> Batch:
        return Batch(self._model, requests, self._options, self._sampler)

    def finish(self, batch: Batch) -> list[Result]:
        results = batch.finish()
        if self._log is not None:
            self._log.write(results)
        return results

    def after_free_text(self, requests: list[Request]) -> list[Request]:
        """If it is wanted, let the model answer freely first. That answer may be cut off."""
        options = self._options
        if options.free_text_tokens is None:
            return requests
        free = replace(
            options,
            max_new_tokens=options.free_text_tokens,
            max_tokens=None,
            record=False,
            skip_forced=False,
        )
        vocabulary = requests[0].index.vocabulary
        anything = fg.compile(FREE_TEXT, vocabulary, cache=options.cache)
        unconstrained = [replace(request, index=anything) for request in requests]
        batch = Batch(self._model, unconstrained, free, self._sampler)
        batch.finish()
        followed = []
        for request, row in zip(requests, batch.rows, strict=True):
            answer = vocabulary.decode(row.token_ids).decode(errors="ignore")
            reply = options.format_request or _format_request(request.index.constraint)
            followed.append(self._followed_up(replace(request, free_text=answer), answer, reply))
        return followed

    def _with_retries(self, requests: list[Request]) -> list[Result]:
        """Show the model each output that a validator refuses, and why, and let it try again."""
        results = self.finish(self.begin(requests))
        for _ in range(self._options.retries):
            again = {}
            for row, result in enumerate(results):
                if refusal := refusal_of(result):
                    reply = f"That is not valid: {refusal.reason}\nAnswer again, and correct it."
                    try:
                        again[row] = self._followed_up(requests[row], refusal.text, reply)
                    except UsageError:  # The model's context is full, so the refusal stands.
                        continue
            if not again:
                break
            for row, result in zip(again, self.finish(self.begin([*again.values()])), strict=True):
                results[row] = result
        return results

    def _followed_up(self, request: Request, answer: str, reply: str) -> Request:
        prompt = prompts.follow_up(self._tokenizer, request.prompt, answer, reply, self._options)
        return replace(self._request(prompt, request.index), free_text=request.free_text)

    def _request(self, prompt: Prompt, given: fg.Constraint | fg.Index) -> Request:
        """What has been compiled ahead of time stays as it is. All else follows the template."""
        options = self._options
        is_compiled = isinstance(given, fg.Index) or options.bundle is not None
        constraint, token_ids, text = follow_template(
            self._tokenizer,
            prompt,
            given.constraint if isinstance(given, fg.Index) else given,
            is_compiled=is_compiled,
            chat=options.chat,
            chat_template_kwargs=options.chat_template_kwargs,
            show_tools=options.show_tools,
        )
        check_length(self._model, len(token_ids))
        if (key := (id(given), constraint)) not in self._compiled:
            wanted = given if is_compiled else constraint
            self._compiled[key] = prompts.index_for(self._model, self._tokenizer, wanted, options)
        return Request(prompt, token_ids, text, self._compiled[key])

    def _constraints(self, constraint: Any, n_prompts: int) -> list[fg.Constraint | fg.Index]:
        def read(given: Any) -> fg.Constraint | fg.Index:
            return given if isinstance(given, fg.Index) else constraint_of(given)

        if not isinstance(constraint, list | tuple):
            return [read(constraint)] * n_prompts
        if len(constraint) != n_prompts:
            raise UsageError(
                f"there are {n_prompts} prompts and {len(constraint)} constraints. Give one "
                "constraint for all the prompts, or one for each; for a choice of texts, fg.Choice."
            )
        return list(map(read, constraint))


def _format_request(constraint: fg.Constraint) -> str:
    """Ask for a restatement and no more: shown an enum, a small model copies its first member."""
    if isinstance(constraint, fg.JsonSchema):
        return "Now give that answer as JSON."
    return "Now give just that answer, with nothing else."
