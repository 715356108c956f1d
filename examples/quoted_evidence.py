"""Extract a fact from a document, with a true quote as the evidence for it.

Run it with `python examples/quoted_evidence.py`. The first run downloads the model (270 MB).
"""

from typing import Annotated, Any, Literal

import pydantic

import fsm_guide as fg
from fsm_guide.integrations.transformers import generate

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
REVIEW = (
    "We stayed for three nights in May. The room was clean and very quiet. "
    'Breakfast, sold as "the best in town", was cold every morning.'
)


def finding_type(document: str) -> Any:
    class Finding(pydantic.BaseModel):
        evidence: Annotated[str, fg.Substring(document), pydantic.Field(max_length=100)]
        opinion: Literal["positive", "negative", "unknown"]

    return Finding


def extract(model: Any, tokenizer: Any, document: str, topic: str) -> Any:
    constraint = fg.JsonSchema(finding_type(document))
    question = f"What does the review say about {topic}? Quote the sentence that says it."
    message = f"Review: {document}\n\n{question}\n{fg.instructions(constraint)}"
    return generate(model, tokenizer, message, constraint, max_tokens=100, do_sample=False).value


def main() -> None:
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL).float()
    finding = extract(model, transformers.AutoTokenizer.from_pretrained(MODEL), REVIEW, "the room")
    start = REVIEW.index(finding.evidence)
    print(f"{finding.opinion}: {finding.evidence!r}, at character {start} of the review")


if __name__ == "__main__":
    main()
