"""What a constraint costs and saves in whole generations: `python -m benchmarks.generation`.

Each job is run by `generate()` without drafts, with its default, and with every draft; and by an
unconstrained `model.generate`, which writes as many tokens from the same prompts. All are greedy,
and the prompt's pass is included. They take turns, in an order that changes with each round.
At the end comes the share of `model.generate`'s time that the logits processor takes.
"""

import argparse
import collections
import time
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import torch
import transformers

import fsm_guide as fg
from fsm_guide.integrations.transformers import LogitsProcessor, generate

FIELDS = {
    "customer_name": {"type": "string", "maxLength": 24},
    "order_number": {"type": "integer", "minimum": 0, "maximum": 99999},
    "product_category": {"enum": ["electronics", "furniture", "clothing", "other"]},
    "issue_type": {"enum": ["damaged", "late", "missing", "other"]},
    "priority": {"enum": ["low", "medium", "high"]},
    "refund_requested": {"type": "boolean"},
    "contact_method": {"enum": ["email", "phone", "unknown"]},
}
TICKET = {
    "type": "object",
    "properties": FIELDS,
    "required": list(FIELDS),
    "additionalProperties": False,
}
MESSAGES = (
    "Ana Silva here. The desk of order 4417 came damaged. Refund me, by email.",
    "I am Tom Berg, order 90210. My laptop is a week late. Please phone me.",
    "This is Mei Tanaka. Order 318 lacks the jacket. Write me an email soon.",
    "Order 77502, for Omar Haddad: the lamp is broken. Call me by phone today.",
)
WAYS = {"no drafts": False, "default": None, "all drafts": True}


def open_ticket(customer_name: str, order_number: int, contact: Literal["email", "phone"]) -> None:
    """Open a support ticket."""


class Job(NamedTuple):
    constraint: fg.Constraint
    request: str = "The support ticket as JSON:"
    n_rows: int = 1
    max_new_tokens: int = 100


JOBS = {
    "extraction": Job(fg.JsonSchema(TICKET)),
    "extraction, fixed layout": Job(fg.JsonSchema(TICKET, whitespace="spaced")),
    "extraction, batch of 4": Job(fg.JsonSchema(TICKET), n_rows=4),
    "tool call": Job(
        fg.ToolCalls([open_ticket], tool_choice="required", parallel=False), "Open a ticket."
    ),
    "prose": Job(fg.Regex("(?s).{400,}"), "Tell a story about a cat.", max_new_tokens=40),
}


class TimedProcessor(LogitsProcessor):
    seconds = 0.0

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        started = time.perf_counter()
        masked = super().__call__(input_ids, scores)
        self.seconds += time.perf_counter() - started
        return masked


def timed(function: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[Any, float]:
    started = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - started


def like(model: Any, results: list[fg.Result]) -> dict[str, Any]:
    """Return the arguments with which `model.generate` writes as much from the same prompts."""
    prompts = [torch.tensor(each.prompt_ids, device=model.device) for each in results]
    ids = torch.nn.utils.rnn.pad_sequence(prompts, True, -1, padding_side="left")
    return {
        "input_ids": ids.clamp(min=0),
        "attention_mask": (ids >= 0).long(),
        "max_new_tokens": max(len(each.token_ids) for each in results),
        "do_sample": False,
    }


def measure(model: Any, tokenizer: Any, job: Job, rounds: int) -> list[str]:
    """Return a line of the table for each way."""
    index = fg.compile(job.constraint, fg.Vocabulary.from_pretrained(tokenizer))
    totals: dict[str, dict[str, float]] = {way: collections.defaultdict(float) for way in WAYS}
    options = {"do_sample": False, "max_new_tokens": job.max_new_tokens}
    generate(model, tokenizer, ["Hi"], index, max_new_tokens=8, drafts=True)  # Warms up.
    free, texts = 0.0, {}
    for turn in range(rounds):
        messages = [MESSAGES[(turn + row) % len(MESSAGES)] for row in range(job.n_rows)]
        prompts = [f"{message}\n{job.request}\n" for message in messages]
        for way in ([*WAYS] * 2)[turn % len(WAYS) :][: len(WAYS)]:
            results, seconds = timed(
                generate, model, tokenizer, prompts, index, drafts=WAYS[way], **options
            )
            texts[way], total = [each.token_ids for each in results], totals[way]
            total["seconds"] += seconds
            total["tokens"] += max(map(len, texts[way]))
            total["passes"] += max(each.passes.count for each in results)
            total["drafted"] += sum(each.passes.drafted for each in results)
            total["accepted"] += sum(each.passes.accepted for each in results)
        for way in WAYS:
            totals[way]["differing"] += texts[way] != texts["no drafts"]
        free += timed(model.generate, **like(model, results), eos_token_id=None)[1]
    plain = totals["no drafts"]
    lines = [f"free | {plain['tokens']:.0f} | | | {free:.2f} | 1.00 | |"]
    for way, total in totals.items():
        saved = 1 - total["passes"] / plain["tokens"]
        accepted = f"{total['accepted'] / total['drafted']:.0%}" if total["drafted"] else ""
        lines.append(
            f"{way} | {total['passes']:.0f} | {saved:.0%} | {accepted} | {total['seconds']:.2f} | "
            f"{total['seconds'] / free:.2f} | {total['seconds'] / plain['seconds']:.2f} |"
            + f" {total['differing']:.0f} rounds gave another text"
            * bool(total["differing"])
        )
    return lines


def processor_share(model: Any, tokenizer: Any) -> float:
    index = fg.compile(fg.JsonSchema(TICKET), fg.Vocabulary.from_pretrained(tokenizer))
    arguments = like(model, generate(model, tokenizer, MESSAGES[:1], index, max_new_tokens=40))
    model.generate(**arguments | {"max_new_tokens": 2}, logits_processor=[LogitsProcessor(index)])
    processor = TimedProcessor(index)
    _, seconds = timed(model.generate, **arguments, logits_processor=[processor])
    return processor.seconds / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--dtype", default="float32", choices=["float32", "bfloat16", "float16"])
    parser.add_argument("--job", action="append", choices=JOBS, help="May be repeated.")
    parser.add_argument("--rounds", type=int, default=3, help="Each has another prompt.")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    model = transformers.AutoModelForCausalLM.from_pretrained(arguments.model)
    model.to(arguments.device, getattr(torch, arguments.dtype))
    tokenizer = transformers.AutoTokenizer.from_pretrained(arguments.model)
    print(f"{arguments.model}, {arguments.dtype}, {arguments.device}, torch {torch.__version__},")
    print(f"{torch.get_num_threads()} threads, sums over {arguments.rounds} rounds\n")
    print("| Job | Way | Passes | Saved | Accepted | Seconds | Of free | Of no drafts |")
    for name in arguments.job or JOBS:
        for line in measure(model, tokenizer, JOBS[name], arguments.rounds):
            print(f"| {name} | {line}", flush=True)
    print(f"\nThe logits processor takes {processor_share(model, tokenizer):.2%} of the time.")


if __name__ == "__main__":
    main()
