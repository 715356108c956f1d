"""Prompting alone, parse-and-retry and constrained generation on short extraction cases.

The cases in extraction_cases.jsonl are model-labelled, and null marks what a message does not say.
Each method runs with a schema that has a way out, and with one that has none. Decoding is greedy.
"""

import argparse
import json
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import transformers

import fsm_guide as fg
from fsm_guide.integrations.transformers import generate

CASES = Path(__file__).with_name("extraction_cases.jsonl")
COLOURS = ["black", "blue", "green", "red", "white", "yellow"]
MAX_NEW_TOKENS = 32
ATTEMPTS = 3
BATCH = 8

EXAMPLES: dict[str, dict[str, Any]] = {
    "Four white vases, please.": {"colour": "white", "quantity": 4},
    "I want 9 bowls.": {"colour": None, "quantity": 9},
    "Send me 21 of the blue jackets.": {"colour": "blue", "quantity": 21},
    "Have you got green bags?": {"colour": "green", "quantity": None},
}


@dataclass
class Answer:
    value: dict[str, Any] | None = None  # None if no valid one came.
    n_tokens: int = 0
    is_flagged: bool = False


class Task:
    def __init__(self, model: Any, tokenizer: Any, has_way_out: bool) -> None:
        self._model, self._tokenizer = model, tokenizer
        fields = {
            "colour": {"enum": [*COLOURS, None] if has_way_out else COLOURS},
            "quantity": {
                "type": ["integer", "null"] if has_way_out else "integer",
                "minimum": 1,
                "maximum": 999,
            },
        }
        schema = {
            "title": "Order, with a way out" if has_way_out else "Order",
            "type": "object",
            "properties": fields,
            "required": list(fields),
            "additionalProperties": False,
        }
        self._constraint = fg.JsonSchema(schema, whitespace="spaced")
        self._opening = [{"role": "system", "content": fg.instructions(self._constraint)}]
        for message, value in EXAMPLES.items():
            if has_way_out or None not in value.values():
                self._opening += [_user(message), _assistant(json.dumps(value))]

    def constrained(self, messages: list[str], log: Path | None) -> list[Answer]:
        chats = [[*self._opening, _user(message)] for message in messages]
        options = {"max_new_tokens": MAX_NEW_TOKENS, "do_sample": False, "log": log}
        results = generate(self._model, self._tokenizer, chats, self._constraint, **options)
        return [
            Answer(None if each.error else each.value, len(each.token_ids), bool(each.flagged))
            for each in results
        ]

    def prompted(self, messages: list[str]) -> tuple[list[Answer], list[Answer]]:
        """Return the first answers, and those after the model was shown its errors."""
        chats = {row: [*self._opening, _user(message)] for row, message in enumerate(messages)}
        answers = [Answer() for _ in messages]
        first: list[Answer] = []
        for _ in range(ATTEMPTS):
            replies = self._reply(list(chats.values())) if chats else []
            for row, (text, n_tokens) in zip(list(chats), replies, strict=True):
                answers[row] = Answer(None, answers[row].n_tokens + n_tokens)
                try:  # As one would in practice, look past any words around the object.
                    answers[row].value = self._constraint.parse(
                        text[text.find("{") : text.find("}") + 1]
                    )
                    del chats[row]
                except fg.ValidationError as error:
                    chats[row] += [_assistant(text), _user(f"Invalid: {error}. Answer again.")]
            first = first or list(answers)
        return first, answers

    def _reply(self, chats: list[list[dict[str, str]]]) -> list[tuple[str, int]]:
        inputs = self._tokenizer.apply_chat_template(
            chats, add_generation_prompt=True, padding=True, return_dict=True, return_tensors="pt"
        )
        rows = self._model.generate(**inputs, max_new_tokens=MAX_NEW_TOKENS, do_sample=False)
        eos = self._tokenizer.eos_token_id
        replies = []
        for ids in rows[:, inputs["input_ids"].shape[1] :].tolist():
            n_tokens = ids.index(eos) + 1 if eos in ids else len(ids)
            replies.append((self._tokenizer.decode(ids, skip_special_tokens=True), n_tokens))
        return replies


def _user(text: str) -> dict[str, str]:
    return {"role": "user", "content": text}


def _assistant(text: str) -> dict[str, str]:
    return {"role": "assistant", "content": text}


def tally(answers: list[Answer], labels: list[dict[str, Any]]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for answer, label in zip(answers, labels, strict=True):
        is_right = answer.value == label
        counts["valid"] += answer.value is not None
        counts["right"] += is_right
        counts["right, of no-answer cases"] += is_right and None in label.values()
        counts["flagged and wrong"] += answer.is_flagged and not is_right
        counts["flagged but right"] += answer.is_flagged and is_right
        counts["tokens"] += answer.n_tokens
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--log", type=Path, help="Log the constrained results, for a report.")
    arguments = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    model = transformers.AutoModelForCausalLM.from_pretrained(arguments.model).float()
    tokenizer = transformers.AutoTokenizer.from_pretrained(arguments.model, padding_side="left")
    labels = [json.loads(line) for line in CASES.read_text(encoding="utf-8").splitlines()]
    messages = [label.pop("message") for label in labels]
    n_open = sum(None in label.values() for label in labels)
    print(f"{len(labels)} cases, of which {n_open} lack an answer to some field", flush=True)

    for has_way_out in (False, True):
        task = Task(model, tokenizer, has_way_out)
        methods: dict[str, list[Answer]] = {"prompt only": [], "retry": [], "constrained": []}
        for start in range(0, len(messages), BATCH):
            batch = messages[start : start + BATCH]
            found = (*task.prompted(batch), task.constrained(batch, arguments.log))
            for answers, more in zip(methods.values(), found, strict=True):
                answers += more
        print(f"\n{'With' if has_way_out else 'Without'} a way out")
        for method, answers in methods.items():
            counts = "; ".join(f"{name} {count}" for name, count in tally(answers, labels).items())
            print(f"  {method:<12} {counts}", flush=True)


if __name__ == "__main__":
    main()
