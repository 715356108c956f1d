"""`generate` and `stream`: a prompt and a constraint in, a validated value out."""

import codecs
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, overload

from fsm_guide.chat.output.parts import Parts
from fsm_guide.errors import UsageError
from fsm_guide.integrations.chats import Prompt
from fsm_guide.integrations.local import is_prompt
from fsm_guide.integrations.transformers.job import Job
from fsm_guide.integrations.transformers.options import Options
from fsm_guide.results.events import Announcer, Event, value_so_far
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
        show_tools: False keeps the tools of a `ToolCalls` out of the prompt.
        free_text_tokens: first let the model answer freely, in so many tokens at most.
        format_request: the message that then asks for the format.
        skip_forced: False asks the model about every token, even where it has no choice.
        record, threshold: whether to record kept probability, and under what a field is flagged.
        log: a `ResultLog` or a path, to which every result is added, cut-off ones too.
        retries: how often an output that a validator refuses is tried again.
        batch_size, progress: how many prompts run together, and whether a bar counts them.
        cache, limits, bundle, bundle_only: as in `fsm_guide.compile`.
    """
    settings = Options.of(options)
    if isinstance(prompt, list | tuple) and not is_prompt(prompt):
        return Job(model, tokenizer, prompt, constraint, settings).run() if prompt else []
    (result,) = Job(model, tokenizer, [prompt], constraint, settings).run()
    result.raise_for_status()
    return result


def stream(model: Any, tokenizer: Any, prompt: Prompt, constraint: Any, **options: Any) -> "Stream":
    """Like `generate` for one prompt, but return the text piece by piece, as it is written."""
    settings = Options.of(options)
    if settings.retries:
        raise UsageError("a stream cannot take back what it has sent, so it takes no retries")
    return Stream(Job(model, tokenizer, [prompt], constraint, settings))


class Stream(Iterator[str]):
    """Pieces of whole characters. If the output is cut off or invalid, the error follows them."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._batch = job.begin(job.drafted(job.requests))
        self._parts = Parts(job.requests[0].index.constraint)
        self._announcer = Announcer(self._parts)
        self._pieces = self._run()

    def __next__(self) -> str:
        return next(self._pieces)

    def events(self) -> Iterator[Event]:
        """Say, in place of the pieces, when thought, answer and each call begin, grow and end."""
        while self._step():
            yield from self._announcer.news()
        yield from self._announcer.news()
        self.result.raise_for_status()

    @property
    def partial(self) -> Any:
        """The value so far of the answer or the latest call. None until there is one."""
        parts = [part for part in self._parts.found if part.kind != "thought"]
        return value_so_far(self._parts, parts[-1]) if parts else None

    @functools.cached_property
    def result(self) -> Result:
        """The outcome. Whatever has not been written yet is written first."""
        while self._step():
            pass
        return self._job.finish(self._batch)[0]

    def _step(self) -> bool:
        is_running, (row,) = self._batch.step(), self._batch.rows
        data = b"".join(spell(row.vocabulary, row.token_ids))
        self._parts.feed(data[len(self._parts.text) :], has_ended=row.has_ended)
        return is_running

    def _run(self) -> Iterator[str]:
        decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        n_sent = 0
        is_running = True
        while is_running:
            is_running = self._step()
            piece, n_sent = decoder.decode(self._parts.text[n_sent:]), len(self._parts.text)
            if piece:
                yield piece
        self.result.raise_for_status()
