"""Steer SmolLM2-135M-Instruct with a JSON Schema and a regex, and time a compile and a cache hit.

Run it with `make demo`. The first run downloads the model (270 MB) and compiles the kernels.
"""

import tempfile
import time
from pathlib import Path
from typing import Any

import transformers

import fsm_guide as fg
from fsm_guide.integrations.transformers import LogitsProcessor, generate

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CACHE = Path(__file__).resolve().parent.parent / "cache"

RECIPE = {
    "type": "object",
    "properties": {
        "title": {"type": "string", "minLength": 3, "maxLength": 60},
        "description": {"type": "string", "pattern": "^[A-Z][^.]+[.]$", "maxLength": 200},
        "ingredients": {
            "type": "array",
            "items": {"type": "string", "minLength": 3, "maxLength": 60},
            "minItems": 3,
            "maxItems": 6,
        },
        "steps": {
            "type": "array",
            "items": {"type": "string", "minLength": 10, "maxLength": 400},
            "minItems": 3,
            "maxItems": 5,
        },
    },
    "required": ["title", "description", "ingredients", "steps"],
    "additionalProperties": False,
}
PERSON = r"person=[A-Z][a-z]{1,15} [A-Z][a-z]{1,15}, age=[1-9][0-9]?"


def show_recipe(model: Any, tokenizer: Any) -> None:
    """The short way: `generate` compiles, runs the model, and returns the validated value."""
    message = "Give me a short recipe for pancakes as JSON, with a one-line description."
    print(f"\n1. A JSON Schema\n\n> {message}\n", flush=True)
    constraint = fg.JsonSchema(RECIPE, whitespace=2)
    result = generate(model, tokenizer, message, constraint, max_new_tokens=1000, cache=CACHE)
    recipe = result.value
    print(f"{recipe['title']}\n{recipe['description']}\n\nIngredients")
    for ingredient in recipe["ingredients"]:
        print(f"  - {ingredient}")
    print("\nSteps")
    for number, step in enumerate(recipe["steps"], 1):
        print(f"  {number}. {step}")
    print(f"\nThe schema overruled the model at: {', '.join(result.flagged) or 'no field'}")


def show_person(model: Any, tokenizer: Any, vocabulary: fg.Vocabulary) -> None:
    """The other way: a logits processor in the model's own `generate`."""
    message = "Bob Johnson turned 25 last week. Give the person's name and age."
    print(f"\n2. A regex: {PERSON}\n\n> {message}\n", flush=True)
    processor = LogitsProcessor(fg.compile(fg.Regex(PERSON), vocabulary, cache=CACHE))
    inputs = tokenizer.apply_chat_template(
        [{"role": "user", "content": message}],
        add_generation_prompt=True,
        return_dict=True,
        return_tensors="pt",
    )
    for result in filter(None, processor.generate(model, **inputs, max_new_tokens=60)):
        print(result.text)


def show_cache(vocabulary: fg.Vocabulary) -> None:
    print("\n3. The recipe's schema, compiled twice into an empty cache\n")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        for _ in range(2):  # Create the database and load the kernels before the clock starts.
            fg.compile(fg.JsonSchema({"maxLength": 99}), vocabulary, cache=folder)
        for _ in range(2):
            started = time.perf_counter()
            index = fg.compile(fg.JsonSchema(RECIPE, whitespace=2), vocabulary, cache=folder)
            milliseconds = (time.perf_counter() - started) * 1000
            print(
                f"{'cache hit' if index.from_cache else 'cold compile':<13}{milliseconds:7.2f} ms"
                f"   {index.n_states:,} states, {index.nbytes / 1024:,.0f} KiB"
            )


def main() -> None:
    print(f"Loading {MODEL}. The first run downloads it, and compiles the kernels.", flush=True)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    vocabulary = fg.Vocabulary.from_pretrained(MODEL)
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL).float()
    show_recipe(model, tokenizer)
    show_person(model, tokenizer, vocabulary)
    show_cache(vocabulary)


if __name__ == "__main__":
    main()
