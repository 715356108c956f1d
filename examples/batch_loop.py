"""A hand-written batch loop, as a server has: allocate, fill during the forward pass, move, apply.

Run it with `python examples/batch_loop.py [MODEL]`.
"""

import inspect
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache

import fsm_guide as fg

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PERSON = {
    "type": "object",
    "properties": {"name": {"type": "string", "maxLength": 30}, "age": {"type": "integer"}},
    "required": ["name", "age"],
    "additionalProperties": False,
}
REQUESTS: list[tuple[str, fg.Constraint | None]] = [
    ("Ada is 36 years old. Give her name and age as JSON.", fg.JsonSchema(PERSON)),
    ("Is Paris in France? Answer yes or no.", fg.Choice(["yes", "no"])),
    ("Say hello.", None),
    ("Pick a number.", fg.JsonSchema({"type": "integer", "minimum": 5, "maximum": 1})),
]


@torch.inference_mode()  # type: ignore[untyped-decorator]
def decode(
    model: Any, inputs: Any, guides: Sequence[fg.Guide | None], eos: Sequence[int], steps: int
) -> list[list[int]]:
    """Decode a left-padded batch greedily. Row i follows `guides[i]`, or is free."""
    ids, attention = inputs["input_ids"], inputs["attention_mask"]
    is_recent = "cache" in inspect.signature(model.forward).parameters  # transformers renamed it.
    past = {"cache" if is_recent else "past_key_values": DynamicCache()}
    outputs: list[list[int]] = [[] for _ in guides]
    running = set(range(len(guides)))
    # Allocate once, for the model's logits, which may be wider than the tokenizer.
    bitmask = torch.from_numpy(fg.allocate_bitmask(len(guides), model.config.vocab_size))
    if model.device.type == "cuda":
        bitmask = bitmask.pin_memory()

    with ThreadPoolExecutor(1) as helper:
        for _ in range(steps):
            # Fill while the model runs: the masks depend only on the tokens already taken.
            filled = helper.submit(fg.fill_bitmasks, guides, bitmask)
            positions = (attention.cumsum(1) - 1).clamp(min=0)[:, -ids.shape[1] :]
            step = model(ids, attention_mask=attention, position_ids=positions, **past)
            logits = step.logits[:, -1]
            filled.result()

            # Move one bit for each token to the device, and apply it there, in place.
            fg.apply_bitmask(logits, bitmask.to(model.device))
            ids = logits.argmax(-1, keepdim=True)
            tokens = ids[:, 0].tolist()
            fg.advance_guides(guides, tokens)  # A finished guide goes on taking EOS.

            for row in running:
                outputs[row].append(tokens[row])
            running = {row for row in running if tokens[row] not in eos}
            if not running:
                break
            attention = torch.nn.functional.pad(attention, (0, 1), value=1)
    return outputs


def serve(
    model: Any, tokenizer: Any, requests: Sequence[tuple[str, fg.Constraint | None]], steps: int
) -> list[str | fg.FsmGuideError]:
    """Return the text for each request, or the error that it alone met."""
    vocabulary = fg.Vocabulary.from_pretrained(tokenizer)
    replies: dict[int, str | fg.FsmGuideError] = {}
    guides: dict[int, fg.Guide | None] = {}
    with fg.BackgroundCompiler(vocabulary) as compiler:
        # A server would go on decoding here, and admit each request when its future is done.
        futures = [constraint and compiler.submit(constraint) for _, constraint in requests]
        for number, future in enumerate(futures):
            try:
                guides[number] = future.result().guide() if future else None
            except fg.FsmGuideError as error:
                replies[number] = error

    if guides:
        chats = [[{"role": "user", "content": requests[number][0]}] for number in guides]
        inputs = tokenizer.apply_chat_template(
            chats, add_generation_prompt=True, padding=True, return_tensors="pt", return_dict=True
        ).to(model.device)
        outputs = decode(model, inputs, list(guides.values()), vocabulary.eos_token_ids, steps)
        for (number, guide), output in zip(guides.items(), outputs, strict=True):
            replies[number] = text = vocabulary.decode(output).decode(errors="replace")
            if guide and not guide.is_accepting:
                replies[number] = fg.TruncatedError(f"cut off after {steps} tokens", text, None)
    return [replies[number] for number in range(len(requests))]


def main(name: str = MODEL) -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = AutoModelForCausalLM.from_pretrained(name).float().to(device)
    tokenizer = AutoTokenizer.from_pretrained(name, padding_side="left")
    for (prompt, _), reply in zip(REQUESTS, serve(model, tokenizer, REQUESTS, 48), strict=True):
        print(f"{prompt}\n  {reply if isinstance(reply, str) else f'Failed: {reply}'}")


if __name__ == "__main__":
    main(*sys.argv[1:2])
