"""`generate` and `stream`: a prompt and a constraint in, a validated value out."""

from collections.abc import Mapping, Sequence
from typing import Any, overload

from fsm_guide.errors import UsageError
from fsm_guide.integrations.chats import Prompt
from fsm_guide.integrations.local import is_prompt
from fsm_guide.integrations.transformers.job import Job
from fsm_guide.integrations.transformers.options import Options
from fsm_guide.integrations.transformers.streaming import Stream
from fsm_guide.results.result import Result


@overload
def generate(
    model: Any,
    tokenizer: Any,
    prompt: Prompt | Sequence[Prompt],
    constraint: Any,
    *,
    num_return_sequences: int,
    **options: Any,
) -> list[Result]: ...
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
    With None, the answer is free text.
    For one prompt, a cut-off output raises `TruncatedError`, and an invalid one
    `ValidationError`. In a batch, each row's `Result` holds its own error.

    Options:
        max_new_tokens: where an output is cut off, EOS included. 512 by default.
        max_tokens: a budget: the output is steered to end validly within so many tokens.
        do_sample, temperature, top_k, top_p, min_p, repetition_penalty: as in transformers,
            and by default from the model's generation config. A temperature turns sampling on.
        seed: makes sampling repeatable, without touching torch's own generator.
        num_return_sequences: how many samples each prompt gets. They make a batch, in which
            those of one prompt are adjacent.
        chat, chat_template_kwargs: whether and how the chat template is applied.
        show_tools: False keeps the tools of a `ToolCalls` out of the prompt.
        free_text_tokens: first let the model answer freely, in so many tokens at most.
        format_request: the message that then asks for the format.
        skip_forced: False asks the model about every token, even where it has no choice.
        drafts: whether a pass also checks the constraint's guesses; by default, where that pays.
        record, threshold: whether to record kept probability, and under what a field is flagged.
        log: a `ResultLog` or a path, to which every result is added, cut-off ones too.
        retries: how often an output that a validator refuses is tried again.
        batch_size, progress: how many prompts run together, and whether a bar counts them.
        cache, limits, bundle, bundle_only: as in `fsm_guide.compile`.
    """
    settings = Options.of(options)
    if isinstance(prompt, list | tuple) and not is_prompt(prompt):
        return Job(model, tokenizer, prompt, constraint, settings).run() if prompt else []
    results = Job(model, tokenizer, [prompt], constraint, settings).run()
    if settings.num_return_sequences:
        return results
    results[0].raise_for_status()
    return results[0]


def stream(model: Any, tokenizer: Any, prompt: Prompt, constraint: Any, **options: Any) -> Stream:
    """Like `generate` for one prompt, but return the text piece by piece, as it is written."""
    settings = Options.of(options)
    if settings.retries:
        raise UsageError("a stream cannot take back what it has sent, so it takes no retries")
    if (settings.num_return_sequences or 1) > 1:
        raise UsageError("a stream is one output. For num_return_sequences, call generate.")
    return Stream(Job(model, tokenizer, [prompt], constraint, settings))
