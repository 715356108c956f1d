"""What a constraint costs and saves in whole generations: `python -m benchmarks.generation`.

For each model it measures the share of `model.generate`'s time that the logits processor takes,
and tokens a second for `generate()` beside unconstrained `model.generate`. Both write the same
number of tokens from the same prompts, greedily and in turns; the prompt's pass is included.
"""

import argparse
import json
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers

import fsm_guide as fg
from fsm_guide.integrations.transformers import LogitsProcessor, generate

MODELS = ("HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2")
TARGETS = {"speed_up": ("at least", 1.3), "processor_percent": ("at most", 1.0)}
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
)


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


def encode(tokenizer: Any, prompt: str) -> Any:
    if not tokenizer.chat_template:
        return tokenizer(prompt, return_tensors="pt")
    return tokenizer.apply_chat_template(
        [{"role": "user", "content": prompt}],
        add_generation_prompt=True,
        return_dict=True,
        return_tensors="pt",
    )


def measure(name: str, whitespace: str | int, rounds: int) -> dict[str, Any]:
    model = transformers.AutoModelForCausalLM.from_pretrained(name).float()
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    constraint = fg.JsonSchema(TICKET, whitespace=whitespace)
    index = fg.compile(constraint, fg.Vocabulary.from_pretrained(tokenizer))
    passes = []
    model.register_forward_hook(lambda *_: passes.append(1))
    prompts = [f"{message}\nThe support ticket as JSON:\n" for message in MESSAGES]

    warm = encode(tokenizer, prompts[0])
    model.generate(**warm, logits_processor=[LogitsProcessor(index)], max_new_tokens=4)
    generate(model, tokenizer, prompts[:1], constraint, max_new_tokens=12)

    runs = []
    for prompt in prompts * rounds:
        inputs = encode(tokenizer, prompt)
        passes.clear()
        result, ours = timed(generate, model, tokenizer, prompt, constraint, do_sample=False)
        n_tokens, n_passes = len(result.token_ids), len(passes)
        same = {"do_sample": False, "max_new_tokens": n_tokens}
        rows, free = timed(model.generate, **inputs, **same, eos_token_id=None)
        if rows.shape[1] != inputs["input_ids"].shape[1] + n_tokens:
            raise RuntimeError(
                "unconstrained generation stopped early, so the times do not compare"
            )
        processor = TimedProcessor(index)
        _, masked = timed(model.generate, **inputs, **same, logits_processor=[processor])
        runs.append(
            {
                "tokens": n_tokens,
                "passes": n_passes,
                "free_tokens_per_second": n_tokens / free,
                "generate_tokens_per_second": n_tokens / ours,
                "speed_up": free / ours,
                "processor_percent": 100 * processor.seconds / masked,
            }
        )
    return {key: statistics.median(run[key] for run in runs) for key in runs[0]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", action="append", help="A name or a folder. May be repeated.")
    parser.add_argument("--whitespace", default="spaced", help="compact, spaced or an indent.")
    parser.add_argument("--rounds", type=int, default=3, help="Runs of each prompt.")
    parser.add_argument("--json", type=Path, help="Also write the medians to this file.")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    style = arguments.whitespace
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads, float32, medians")
    measured = {}
    for name in arguments.model or MODELS:
        measured[name] = measure(name, int(style) if style.isdigit() else style, arguments.rounds)
        print(name)
        for key, value in measured[name].items():
            line = f"  {key.replace('_', ' '):<28}{value:8.2f}"
            if key in TARGETS:
                side, bound = TARGETS[key]
                is_met = value >= bound if side == "at least" else value <= bound
                line += f"   target: {side} {bound}, {'met' if is_met else 'MISSED'}"
            print(line, flush=True)
    if arguments.json:
        arguments.json.write_text(json.dumps(measured, indent=2) + "\n")


if __name__ == "__main__":
    main()
