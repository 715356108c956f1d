"""The logits processor, in every decoding mode of transformers."""

import copy
import json
import re
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import numpy as np
import pytest
import torch
import transformers

import fsm_guide as fg
from fsm_guide.integrations.transformers import LogitsProcessor
from fsm_guide.integrations.transformers.logits import mask_scores

SCHEMA = {
    "type": "object",
    "properties": {"city": {"enum": ["Paris", "Rome", "New York"]}},
    "required": ["city"],
    "additionalProperties": False,
}
PROMPTS = ['Paris is {"city": "Paris"} and Rome is', "The capital of France:"]


@pytest.fixture(scope="module")
def index(smollm2):
    return fg.compile(fg.JsonSchema(SCHEMA, whitespace="spaced"), smollm2)


@pytest.fixture(scope="module")
def digits(smollm2):
    return fg.compile(fg.Regex("[0-9]{1,3}"), smollm2)


@pytest.fixture(scope="module")
def tiny(tiny_model, smollm2_model):
    return tiny_model(), smollm2_model[1]


def run(pair, processor, prompts=PROMPTS[:1], **options):
    """Return each row's new text as the tokenizer decodes it, and the processor's results."""
    model, tokenizer = pair
    inputs = tokenizer(prompts, return_tensors="pt", padding=True)
    torch.manual_seed(0)
    options = {"max_new_tokens": 24} | options
    rows = model.generate(**inputs, logits_processor=[processor], **options)
    start = 1 if model.config.is_encoder_decoder else inputs["input_ids"].shape[1]
    texts = tokenizer.batch_decode(rows[:, start:], skip_special_tokens=True)
    return texts, processor.results(rows)


def assert_valid(texts, results):
    for text, result in zip(texts, results, strict=True):
        jsonschema.validate(json.loads(text), SCHEMA)
        assert result.text == text


@pytest.mark.parametrize(
    ("prompts", "options", "n_rows"),
    [
        (PROMPTS, {}, 2),
        (PROMPTS, {"do_sample": True, "temperature": 2.0, "num_return_sequences": 2}, 4),
        (PROMPTS[:1], {"num_beams": 3, "num_return_sequences": 2}, 2),
        (PROMPTS[1:], {"num_beams": 2, "do_sample": True}, 1),
        (PROMPTS[:1], {"prompt_lookup_num_tokens": 4}, 1),
    ],
    ids=["left padding", "samples", "beams", "sampled beams", "prompt lookup"],
)
def test_decoding_modes(smollm2_model, index, prompts, options, n_rows):
    texts, results = run(smollm2_model, LogitsProcessor(index), prompts, **options)
    assert len(texts) == n_rows
    assert_valid(texts, results)


def test_assistants_change_neither_the_output_nor_what_is_recorded(
    smollm2_model, tiny_model, index
):
    processor = LogitsProcessor(index, record=True)
    expected, (plain,) = run(smollm2_model, processor)
    foreign = {
        "assistant_model": tiny_model("gpt2", vocab_size=50_257, eos_token_id=50_256),
        "assistant_tokenizer": transformers.AutoTokenizer.from_pretrained("openai-community/gpt2"),
        "tokenizer": smollm2_model[1],
    }
    for options in ({"assistant_model": tiny_model()}, foreign):
        texts, results = run(smollm2_model, processor, **options)
        assert_valid(texts, results)
        assert texts == expected
        kept = [token.kept for token in results[0].tokens]
        assert kept == pytest.approx([token.kept for token in plain.tokens], abs=1e-4)


@pytest.mark.parametrize("beams", [1, 3])
def test_an_encoder_decoder(t5_model, t5, beams):
    pattern = "(Guten|Gute) [A-Z][a-z]{2,6}"
    processor = LogitsProcessor(fg.compile(fg.Regex(pattern), t5))
    prompts = [f"translate English to German: {text}" for text in ("Good morning", "Good night!")]
    texts, results = run(t5_model, processor, prompts, num_beams=beams)
    assert all(re.fullmatch(pattern, text) for text in texts)
    assert [result.text for result in results] == texts


def test_a_pipeline(smollm2_model, digits):
    model, tokenizer = smollm2_model
    pipeline = transformers.pipeline("text-generation", model=model, tokenizer=tokenizer)
    options = {"logits_processor": [LogitsProcessor(digits)], "return_full_text": False}
    answers = pipeline(["2+2=", "Ten is "], max_new_tokens=5, **options)
    assert all(re.fullmatch("[0-9]{1,3}", answer[0]["generated_text"]) for answer in answers)


def test_finished_rows_and_reuse(smollm2_model, index, digits):
    processor = LogitsProcessor([digits, index])
    for prompts in (PROMPTS, ["2+2=", "Rome:"]):
        texts, results = run(smollm2_model, processor, prompts)
        assert re.fullmatch("[0-9]{1,3}", texts[0])
        assert_valid(texts[1:], results[1:])
        assert len(results[0].token_ids) < len(results[1].token_ids)


@pytest.mark.parametrize(
    "options", [{"do_sample": True, "temperature": 3.0, "top_k": 2}, {"num_beams": 3}], ids=str
)
def test_recorded_values_equal_a_plain_softmax(tiny, index, options):
    model, tokenizer = tiny
    _, results = run(tiny, LogitsProcessor(index, record=True), PROMPTS, **options)
    for prompt, result in zip(tokenizer(PROMPTS)["input_ids"], results, strict=True):
        with torch.no_grad():
            logits = model(torch.tensor([[*prompt, *result.token_ids[:-1]]])).logits[0]
        guide = index.guide()
        for token, row in zip(result.tokens, logits[len(prompt) - 1 :], strict=True):
            kept = float(row.double().softmax(dim=0)[guide.allowed_tokens()].sum())
            assert token.kept == pytest.approx(kept, rel=1e-2)
            guide.advance(token.id)


def test_each_prompt_has_its_own_index_or_none(tiny, index, digits):
    prompts = [*PROMPTS, "Hi"]
    options = {"do_sample": True, "num_return_sequences": 2}
    texts, results = run(tiny, LogitsProcessor([index, digits, None]), prompts, **options)
    assert_valid(texts[:2], results[:2])
    assert all(re.fullmatch("[0-9]{1,3}", text) for text in texts[2:4])
    assert results[4:] == [None, None]
    free, _ = run(tiny, LogitsProcessor(None), prompts)
    assert run(tiny, LogitsProcessor([index, digits, None]), prompts)[0][2] == free[2]
    with pytest.raises(fg.UsageError, match="2 prompts, but there are 3 indexes"):
        run(tiny, LogitsProcessor([index, digits, None]), PROMPTS)


def test_more_beams_than_texts(tiny, smollm2):
    processor = LogitsProcessor(fg.compile(fg.Choice(["1", "2"]), smollm2))
    texts, _ = run(tiny, processor, PROMPTS, num_beams=6, num_return_sequences=2)
    assert sorted(texts) == ["1", "1", "2", "2"]


def test_reuse_when_the_next_prompt_is_the_last_output(tiny, index):
    model, _ = tiny
    processor = LogitsProcessor(index)
    cut = model.generate(torch.tensor([[5, 6]]), logits_processor=[processor], max_new_tokens=3)
    rows = model.generate(cut, logits_processor=[processor], max_new_tokens=24)
    jsonschema.validate(json.loads(index.vocabulary.decode(rows[0, 5:].tolist())), SCHEMA)


def test_embeddings_as_the_prompt(tiny, index):
    processor = LogitsProcessor(index)
    embeddings = torch.ones(1, 3, 16)
    rows = tiny[0].generate(inputs_embeds=embeddings, logits_processor=[processor], max_length=30)
    jsonschema.validate(processor.results(rows)[0].value, SCHEMA)


def test_threads_share_a_processor(tiny, index):
    model, _ = tiny
    processor = copy.deepcopy(LogitsProcessor(index))

    def write(length):
        prompt = torch.full((1, length), 7)
        rows = model.generate(prompt, logits_processor=[processor], max_new_tokens=24)
        return processor.results(rows)[0].text

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(write, [1, 2, 3])) == list(map(write, [1, 2, 3]))


def test_a_hand_written_loop_needs_only_the_histories(index):
    processor = LogitsProcessor(index)
    torch.manual_seed(0)
    for prompt in ([5, 6], [5, 6], [7]):
        rows = torch.tensor([prompt] * 3)
        for _ in range(24):
            scores = processor(rows, torch.randn(3, 49_152))
            rows = torch.cat([rows, scores.argmax(dim=1, keepdim=True)], dim=1)[[1, 2, 0]]
        for result in processor.results(rows):
            jsonschema.validate(result.value, SCHEMA)


@pytest.mark.parametrize("width", [49_000, 49_152, 49_203])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_logits_of_any_width_are_masked_in_a_copy(smollm2, width, dtype):
    index = fg.compile(fg.Regex("[a-z ]+"), smollm2)
    scores = torch.ones(1, width, dtype=dtype)
    masked = LogitsProcessor(index)(torch.tensor([[5]]), scores)
    expected = [token_id for token_id in index.guide().allowed_tokens() if token_id < width]
    assert masked[0].isfinite().nonzero().flatten().tolist() == expected
    assert (scores == 1).all()


def test_the_fused_copy_equals_the_obvious_one():
    rng = np.random.default_rng(0)
    for width in (1, 31, 32, 33, 200):
        for density in (0, 0.05, 0.9, 1):
            allowed = rng.random((3, (width + 31) // 32 * 32)) < density
            bitmask = np.packbits(allowed, axis=1, bitorder="little").view(np.int32)
            scores = rng.choice([1.5, -np.inf, np.finfo("f4").min], (3, width)).astype("f4")
            expected = np.where(allowed[:, :width], scores, -np.inf)
            masked, empty = mask_scores(torch.from_numpy(scores), bitmask)
            assert np.array_equal(masked, expected)
            assert empty == [row for row in range(3) if expected[row].max() < 0]


def test_a_ban_on_every_legal_token_is_named(tiny, digits):
    with pytest.raises(fg.TokenError, match="another logits processor.*min_new_tokens"):
        run(tiny, LogitsProcessor(digits), min_new_tokens=10)


def test_each_row_has_a_status_and_a_last_eos_is_complete(tiny, smollm2):
    indexes = [fg.compile(fg.Regex(f"[0-9]{{{n}}}"), smollm2) for n in (1, 3, 4, 9)]
    _, results = run(tiny, LogitsProcessor(indexes), PROMPTS * 2, max_new_tokens=4)
    assert [result.status for result in results] == ["complete"] * 2 + ["truncated"] * 2
    with pytest.raises(fg.TruncatedError, match="after 4 tokens"):
        results[2].text  # noqa: B018


def test_a_budget_closes_every_row_in_time(tiny, smollm2):
    schema = {"type": "array", "items": {"type": "string"}, "minItems": 1}
    index = fg.compile(fg.JsonSchema(schema), smollm2)
    for options in ({"do_sample": True}, {"num_beams": 3}, {"prompt_lookup_num_tokens": 3}):
        texts, (result,) = run(
            tiny, LogitsProcessor(index, max_tokens=8), max_new_tokens=8, **options
        )
        jsonschema.validate(json.loads(texts[0]), schema)
        assert result.status == "complete"
        assert "/0" in result.budget_shaped
        assert result.fields[""].budget_shaped
    with pytest.raises(fg.UsageError, match="stops after 7 tokens"):
        run(tiny, LogitsProcessor(index, max_tokens=8), max_new_tokens=7)
    with pytest.raises(fg.LimitError, match="max_tokens is 1"):
        LogitsProcessor(index, max_tokens=1)


def test_misuse(index):
    for wrong in (SCHEMA, fg.Regex("a"), []):
        with pytest.raises(fg.UsageError):
            LogitsProcessor(wrong)
    processor = LogitsProcessor(index)
    with pytest.raises(fg.UsageError, match="has not run"):
        processor.results([[1]])
    with pytest.raises(fg.BitmaskError, match="shape"):
        processor(torch.tensor([1]), torch.zeros(49_152))
    processor(torch.tensor([[5, 6]]), torch.zeros(1, 49_152))
    with pytest.raises(fg.UsageError, match="prompts too"):
        processor.results([[8, 9, 2]])


def test_the_processors_own_generate_is_constrained_or_raises(tiny, digits):
    (model, tokenizer), processor = tiny, LogitsProcessor(digits)
    inputs = tokenizer(PROMPTS, return_tensors="pt", padding=True)
    undo = [lambda _, scores: torch.zeros_like(scores)]
    results = processor.generate(
        model, **inputs, logits_processor=undo, num_beams=2, max_new_tokens=4
    )
    assert [each.text.isdigit() for each in results] == [True, True]
    with pytest.raises(fg.UsageError, match="calls no processor"):
        processor.generate(model, **inputs, cache_implementation="paged")
    with pytest.raises(fg.UsageError, match="has not run"):  # Though it has, on these prompts.
        processor.generate(
            model, **inputs, max_new_tokens=1, custom_generate=lambda _, input_ids, **__: input_ids
        )


def test_rows_of_continuous_batching_are_refused(tiny, digits):
    model, processor = tiny[0], LogitsProcessor(digits)
    config = transformers.ContinuousBatchingConfig(num_blocks=4, max_batch_tokens=16)
    options = {"continuous_batching_config": config, "max_new_tokens": 2}
    rows = model.generate_batch([[5, 6]], logits_processor=[processor], **options)
    for _ in range(2):
        with pytest.raises(fg.UsageError, match="Continuous batching"):
            processor.results(rows)
        processor.generate(model, torch.tensor([[5, 6]]), max_new_tokens=4)
