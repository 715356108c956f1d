"""`generate` and `stream`, against plain forward passes of the same model."""

import contextlib
import json
import re
from typing import Literal

import pydantic
import pytest
import torch

import fsm_guide as fg
from fsm_guide.integrations.transformers import LogitsProcessor, generate, stream

TICKET = fg.JsonSchema(
    {
        "type": "object",
        "properties": {
            "customer_name": {"type": "string", "maxLength": 9},
            "ticket_priority": {"enum": ["very high indeed", "low"]},
            "order_numbers": {"type": "array", "items": {"enum": [1, 25]}, "maxItems": 2},
        },
        "required": ["customer_name", "ticket_priority", "order_numbers"],
        "additionalProperties": False,
    },
    whitespace="spaced",
)
PROMPTS = ["Hi", "A somewhat longer message", "And a third"]


@pytest.fixture(scope="module")
def tokenizer(smollm2_model):
    return smollm2_model[1]


@pytest.fixture(scope="module")
def tiny(tiny_model, tokenizer):
    return tiny_model(), tokenizer


@contextlib.contextmanager
def counting_passes(model):
    passes = []
    with model.register_forward_hook(lambda *_: passes.append(1)):
        yield passes


def plain_steps(model, prompt_ids, index, token_ids):
    """Yield each token's guide and softmax, from one pass over the whole text with no cache."""
    with torch.no_grad():
        logits = model(torch.tensor([[*prompt_ids, *token_ids]]), use_cache=False).logits[0]
    guide = index.guide()
    for position, token_id in enumerate(token_ids):
        yield guide, logits[len(prompt_ids) + position - 1].double().softmax(dim=0).numpy()
        guide.advance(token_id)


def capital(cities):
    return {
        "type": "object",
        "properties": {"city": {"enum": cities}},
        "required": ["city"],
        "additionalProperties": False,
    }


@pytest.mark.parametrize(
    ("cities", "flagged"),
    [(["Paris", "London", "Rome"], False), (["London", "Rome"], True), (["Berlin"], True)],
    ids=["has Paris", "lacks Paris", "every token forced"],
)
def test_an_enum_without_the_answer_is_flagged(smollm2_model, smollm2, cities, flagged):
    model, tokenizer = smollm2_model
    messages = [{"role": "user", "content": "What is the capital of France?"}]
    constraint = fg.JsonSchema(capital(cities))
    result = generate(model, tokenizer, messages[0]["content"], constraint, max_new_tokens=200)
    field = result.fields["/city"]
    assert (field.flagged, field.kept < 0.5, result.value["city"] != "Paris") == (flagged,) * 3
    assert field.wanted == ("Paris" if flagged else None)
    assert result.flagged == (("/city",) if flagged else ())

    prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=True)
    steps = plain_steps(
        model, prompt["input_ids"], fg.compile(constraint, smollm2), result.token_ids
    )
    kept = [chances[guide.allowed_tokens()].sum() for guide, chances in steps]
    in_value = [
        k for k, t in zip(kept, result.tokens, strict=True) if t.text.isalpha() and t.text != "city"
    ]
    assert field.kept == pytest.approx(min(in_value), abs=1e-4)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("llama", {}),
        ("llama", {"vocab_size": 49_217}),
        ("gpt2", {}),
        ("mistral", {"sliding_window": 5}),
        ("bloom", {}),
        ("mamba", {}),
    ],
)
def test_a_batch_with_forced_tokens_equals_plain_passes(
    tiny_model, tokenizer, smollm2, kind, settings
):
    model = tiny_model(kind, **settings)
    index = fg.compile(TICKET, smollm2)
    results = generate(model, tokenizer, PROMPTS, index, chat=False)
    for prompt, result in zip(PROMPTS, results, strict=True):
        assert result.status == "complete"
        steps = plain_steps(model, tokenizer(prompt)["input_ids"], index, result.token_ids)
        for token, (guide, chances) in zip(result.tokens, steps, strict=True):
            allowed = guide.allowed_tokens()
            assert token.kept is not None or not token.counts
            if token.kept is not None:
                assert token.kept == pytest.approx(chances[allowed].sum(), rel=1e-2)
            if not guide.forced_bytes():
                assert token.id == allowed[chances[allowed].argmax()]


def test_forced_tokens_save_passes(tiny):
    with counting_passes(tiny[0]) as passes:
        result = generate(*tiny, "Hi", TICKET)
    assert len(passes) < len(result.token_ids) * 0.6
    with counting_passes(tiny[0]) as passes:
        assert generate(*tiny, "Hi", fg.Choice(["Only this"]), record=False).text == "Only this"
    assert not passes


def test_without_skipping_it_writes_what_the_processor_does(tiny, smollm2):
    model, tokenizer = tiny
    index = fg.compile(TICKET, smollm2)
    options = {"max_new_tokens": 99, "repetition_penalty": 1.5}
    result = generate(*tiny, "Hi", index, chat=False, skip_forced=False, **options)
    processor = LogitsProcessor(index)
    inputs = tokenizer("Hi", return_tensors="pt")
    (expected,) = processor.results(
        model.generate(**inputs, logits_processor=[processor], **options)
    )
    assert result.token_ids == expected.token_ids


def test_kept_probability_is_taken_before_temperature_and_top_k(tiny):
    settings = ({}, {"temperature": 5.0, "top_k": 2, "seed": 1})
    first, second = (generate(*tiny, "Hi", fg.Regex("[a-m]"), **s).tokens[0] for s in settings)
    assert first.kept == second.kept


def test_an_encoder_decoder(t5_model):
    prompts = [f"translate English to German: {text}" for text in ("Good morning", "Thank you.")]
    results = generate(*t5_model, prompts, fg.Regex(r"Guten [A-Z][a-z]+|(Vielen Dank|Danke)\."))
    assert results[0].text == "Guten Morgen"
    assert "Dank" in results[1].text
    assert results[0].fields[""].kept > 0.3


def test_python_types_come_back_typed_and_validated(tiny):
    class Order(pydantic.BaseModel):
        size: Literal["S", "M"]

    class Impossible(Order):
        @pydantic.field_validator("size")
        @classmethod
        def sold_out(cls, size):
            raise ValueError("sold out")

    assert generate(*tiny, "Hi", Order).value in (Order(size="S"), Order(size="M"))
    with pytest.raises(fg.ValidationError, match="sold out"):
        generate(*tiny, "Hi", Impossible)


def test_tool_calls_are_parsed(tiny):
    function = {"name": "visit", "parameters": capital(["Rome"])}
    request = {"tools": [{"type": "function", "function": function}], "tool_choice": "required"}
    calls = fg.from_request(request | {"parallel_tool_calls": False}, tool_format="hermes")
    (call,) = generate(*tiny, "Hi", calls).value["tool_calls"]
    assert json.loads(call["function"]["arguments"]) == {"city": "Rome"}


def test_cut_off_output_is_an_error_and_is_logged(tiny, tmp_path):
    constraint = fg.JsonSchema(capital(["a b c d e f g h i j"]), whitespace="compact")
    with pytest.raises(fg.TruncatedError, match="after 6 tokens, in #/city") as caught:
        generate(*tiny, "Hi", constraint, max_new_tokens=6, log=tmp_path / "log")
    assert (caught.value.partial_text, caught.value.pointer) == ('{"city":"a b c', "/city")
    assert json.loads((tmp_path / "log").read_text())["stopped_in"] == "/city"


def test_good_rows_survive_a_bad_one(tiny):
    constraints = [fg.Regex(f"[0-9]{{{n}}}") for n in (1, 4, 3)]
    conversations = [[{"role": "user", "content": prompt}] for prompt in PROMPTS]
    short, cut, exact = generate(*tiny, conversations, constraints, max_new_tokens=4)
    assert (len(short.value), cut.status, len(exact.text)) == (1, "truncated", 3)
    with pytest.raises(fg.TruncatedError):
        cut.value  # noqa: B018
    assert generate(*tiny, [], TICKET) == []


def test_a_full_context(tiny_model, tokenizer):
    model = tiny_model("gpt2", n_positions=8)
    with pytest.raises(fg.TruncatedError, match="context is full"):
        generate(model, tokenizer, "Hi", fg.Regex("[0-9]{20}"), chat=False)
    with pytest.raises(fg.UsageError, match="reads 8 at most"):
        generate(model, tokenizer, "Hi " * 9, fg.Regex("a"), chat=False)


def test_a_budget_closes_the_output_and_names_the_fields(tiny):
    schema = capital([]) | {"properties": {"city": {"type": "string"}}}
    constraint = fg.JsonSchema(schema, whitespace="compact")
    result = generate(*tiny, "Hi", constraint, max_tokens=9, record=False)
    assert len(result.token_ids) <= 9
    assert "/city" in result.budget_shaped
    assert "/city" in result.flagged
    assert result.fields["/city"].budget_shaped
    assert result.fields["/city"].kept is None
    assert generate(*tiny, "Hi", fg.Regex("[0-9]"), max_tokens=99).budget_shaped == ()
    with counting_passes(tiny[0]) as passes, pytest.raises(fg.LimitError):
        generate(*tiny, "Hi", constraint, max_tokens=2, free_text_tokens=5)
    assert not passes


def test_every_budget_from_the_shortest_output_on_is_kept(tiny, smollm2):
    shortest = '{"customer_name": "", "ticket_priority": "low", "order_numbers": []}'
    least = len(smollm2.encode(shortest)) + 1
    for budget in range(least, least + 6):
        options = {
            "max_tokens": budget,
            "temperature": 2,
            "seed": budget,
            "record": budget % 2 == 0,
        }
        for result in generate(*tiny, PROMPTS, TICKET, **options):
            assert (result.status, len(result.token_ids) <= budget) == ("complete", True)
    roomy = generate(*tiny, "Hi", TICKET, max_tokens=200)
    assert (roomy.token_ids, roomy.budget_shaped) == (generate(*tiny, "Hi", TICKET).token_ids, ())


def test_a_budget_shrinks_to_the_room_in_the_context(tiny_model, tokenizer):
    pair = tiny_model("gpt2", n_positions=8), tokenizer
    result = generate(*pair, "Hi", fg.Regex("[^!]*!"), chat=False, max_tokens=50)
    assert (len(result.token_ids), result.budget_shaped) == (7, ("",))
    with pytest.raises(fg.LimitError, match="room for 7 more tokens"):
        generate(*pair, "Hi", fg.Regex("[0-9]{20}"), chat=False, max_tokens=50)


def test_streaming_gives_whole_characters_as_they_come(tiny):
    constraint = fg.Regex("[😀-😏]{3}é")
    with counting_passes(tiny[0]) as passes:
        pieces = stream(*tiny, "Hi", constraint)
        first, passes_so_far = next(pieces), len(passes)
        text = first + "".join(pieces)
    assert passes_so_far < len(passes)
    assert text == pieces.result.text == generate(*tiny, "Hi", constraint).text

    seen = []
    with pytest.raises(fg.TruncatedError):
        seen.extend(stream(*tiny, "Hi", fg.Regex("[0-9]{9}"), max_new_tokens=3))
    assert re.fullmatch("[0-9]{3}", "".join(seen))


def test_free_text_first(smollm2_model):
    constraint = fg.JsonSchema(capital(["London", "Paris"]), whitespace="spaced")
    result = generate(*smollm2_model, "The capital of France?", constraint, free_text_tokens=9)
    assert "Paris" in result.free_text
    assert result.value == {"city": "Paris"}


def test_a_seed_repeats_a_sample(tiny):
    def sample(seed):
        return generate(
            *tiny, "Hi", fg.Regex("[0-9]{8}"), temperature=3, top_p=0.99, seed=seed
        ).text

    assert sample(1) == sample(1) != sample(2)


@pytest.mark.parametrize(
    ("prompt", "constraint", "options", "message"),
    [
        (7, TICKET, {}, "a prompt is 7"),
        ([[1, 2]], TICKET, {}, "a prompt is"),
        ([{"role": "user", "content": "Hi"}], TICKET, {"chat": False}, "chat template"),
        ([{"text": "Hi"}], TICKET, {}, "chat messages such as"),
        ("Hi", TICKET, {"record": "no"}, "True or False"),
        ("Hi", "[a-z]+", {}, "say which"),
        (PROMPTS, [TICKET], {}, "3 prompts and 1 constraints"),
        ("Hi", TICKET, {"num_beams": 2}, "num_beams is not an option"),
        ("Hi", TICKET, {"max_new_tokens": 0}, "at least 1"),
        ("Hi", TICKET, {"temperature": float("nan")}, "temperature"),
        ("Hi", TICKET, {"temperature": 0.5, "do_sample": False}, "need sampling"),
        ("Hi", TICKET, {"threshold": 50}, "from 0 to 1"),
        ("Hi", TICKET, {"max_tokens": 60, "max_new_tokens": 50}, "would cut off"),
    ],
)
def test_misuse(tiny, prompt, constraint, options, message):
    with pytest.raises(fg.UsageError, match=message):
        generate(*tiny, prompt, constraint, **options)


def test_limits_reach_the_compiler(tiny):
    with pytest.raises(fg.LimitError, match="max_states=5"):
        generate(*tiny, "Hi", fg.Regex("a{77}"), limits=fg.Limits(max_states=5))


def test_an_index_for_another_tokenizer_is_refused(tiny, gpt2):
    with pytest.raises(fg.VocabularyError, match="another vocabulary"):
        generate(*tiny, "Hi", fg.compile(fg.Regex("a"), gpt2))
