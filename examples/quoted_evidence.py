"""Extract an opinion from each review, with a true quote and its place as the evidence."""

from typing import Annotated, Literal

import pydantic
from transformers import AutoModelForCausalLM, AutoTokenizer

import fsm_guide as fg
from fsm_guide.integrations.transformers import generate

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"  # The first run downloads 270 MB.
REVIEWS = ["We came in May. The room was clean\nand very quiet.", "Good food, but a damp\nroom."]


class Finding(pydantic.BaseModel):
    evidence: Annotated[str, fg.Substring(..., whitespace="any"), pydantic.Field(max_length=60)]
    opinion: Literal["positive", "negative", "unknown"]


model = AutoModelForCausalLM.from_pretrained(MODEL).float()
tokenizer = AutoTokenizer.from_pretrained(MODEL)
for review in REVIEWS:
    constraint = fg.JsonSchema(Finding, document=review)
    prompt = f"Review: {review}\n\nWhat does it say of the room?\n{fg.instructions(constraint)}"
    result = generate(model, tokenizer, prompt, constraint, max_tokens=60, do_sample=False)
    start, end = result.spans["/evidence"][0]
    print(f"{result.value.opinion}: {review[start:end]!r}, at characters {start} to {end}")
