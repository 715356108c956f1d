"""The processor for mlx-lm, on a real model."""

import re

import mlx.core as mx
import mlx_lm
import pytest
from mlx_lm.models import llama
from mlx_lm.sample_utils import make_logits_processors, make_sampler

import fsm_guide as fg
from fsm_guide.integrations.mlx import LogitsProcessor, generate, vocabulary_of
from tests.engines.serving import MODEL, QUESTION, Person
from tests.templates.dialects import DIALECTS, template

PATTERN = r"[A-C]\d-(yes|no)"


@pytest.fixture(scope="module")
def loaded():
    model, tokenizer = mlx_lm.load(MODEL)
    model.set_dtype(mx.float32)  # A CPU is slow at bfloat16.
    return model, tokenizer


@pytest.fixture(scope="module")
def tiny():
    """A model with random weights."""
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    config = llama.ModelArgs(
        model_type="llama", num_hidden_layers=1, rms_norm_eps=1e-5, vocab_size=49_152, **sizes
    )
    mx.random.seed(0)
    return llama.Model(config)


@pytest.fixture(scope="module")
def vocabulary(loaded):
    return vocabulary_of(loaded[1])


@pytest.fixture
def processor(vocabulary):
    return LogitsProcessor(fg.compile(fg.Regex(PATTERN), vocabulary))


def test_valid_json_within_a_budget(loaded, vocabulary):
    index = fg.compile(fg.JsonSchema(Person), vocabulary)
    prompt = loaded[1].apply_chat_template(QUESTION, add_generation_prompt=True)
    processors = [LogitsProcessor(index, max_tokens=26)]
    text = mlx_lm.generate(*loaded, prompt, max_tokens=26, logits_processors=processors)
    assert isinstance(index.constraint.parse(text), Person)


def test_reuse_when_sampling(loaded, processor):
    mx.random.seed(0)
    for prompt in ("A code:", "A code:", "Another code:"):
        options = {"sampler": make_sampler(1.0), "logits_processors": [processor]}
        assert re.fullmatch(PATTERN, mlx_lm.generate(*loaded, prompt, **options))


def test_one_processor_for_a_whole_batch(loaded, processor):
    prompts = [loaded[1].encode(text) for text in ("A code:", "One more code:", "A code:")]
    texts = mlx_lm.batch_generate(*loaded, prompts, logits_processors=[processor]).texts
    assert len(texts) == 3
    assert all(re.fullmatch(PATTERN, text) for text in texts)


def test_a_draft_model_changes_nothing(loaded, tiny, processor):
    plain = mlx_lm.generate(*loaded, "A code:", logits_processors=[processor])
    options = {"draft_model": tiny, "num_draft_tokens": 2}
    assert mlx_lm.generate(*loaded, "A code:", logits_processors=[processor], **options) == plain


def test_the_constraint_wins_over_a_ban_and_the_dtype_stays(vocabulary):
    index = fg.compile(fg.Choice(["x"]), vocabulary)
    (x,) = index.guide().allowed_tokens().tolist()
    tokens, logits = mx.array([5, 6]), mx.zeros((1, len(vocabulary) + 40), mx.bfloat16)
    for each in [*make_logits_processors({x: -float("inf")}), LogitsProcessor(index)]:
        logits = each(tokens, logits)
    assert logits.dtype == mx.bfloat16
    assert (mx.isfinite(logits).sum().item(), logits.argmax().item()) == (1, x)


def test_a_prompt_that_looks_like_a_next_step_is_a_prompt(loaded, tiny, vocabulary):
    pair, processor = (tiny, loaded[1]), LogitsProcessor(fg.compile(fg.Regex("123"), vocabulary))
    prompts = [vocabulary.encode(f"Say:{'1239'[:n]}") for n in (0, 1, 2, 3, 4, 0)]
    for options in ({}, {"draft_model": tiny}, {"prefill_step_size": 1}):
        for prompt in prompts:
            assert mlx_lm.generate(*pair, prompt, logits_processors=[processor], **options) == "123"
    for options in ({}, {"completion_batch_size": 2, "prefill_batch_size": 1}):
        batch = mlx_lm.batch_generate(*pair, prompts, logits_processors=[processor], **options)
        assert batch.texts == ["123"] * len(prompts)


@pytest.mark.parametrize("length", [1, 3])
def test_input_embeddings_are_constrained_or_refused(loaded, tiny, processor, length):
    pair, ids = (tiny, loaded[1]), [7] * length
    options = {"input_embeddings": tiny.model.embed_tokens(mx.array(ids))}
    text = mlx_lm.generate(*pair, ids, logits_processors=[processor], **options)
    assert re.fullmatch(PATTERN, text)
    assert generate(*pair, "", fg.Regex(PATTERN), **options).text == text
    with pytest.raises(fg.UsageError, match="first token after input_embeddings"):
        next(mlx_lm.stream_generate(*pair, [], logits_processors=[processor], **options))


def test_generate_follows_the_chat_template(loaded, tiny):
    def run(constraint, source):
        settings = {"chat_template": source}
        return generate(
            tiny, loaded[1], "Go", constraint, chat_template_kwargs=settings, max_tokens=60
        )

    tools = fg.ToolCalls([{"name": "ping"}], tool_choice="required", parallel=False)
    assert run(tools, DIALECTS["name outside"]).text.strip().startswith("<act=ping>")
    assert run(bool, template("", prompt="<think>")).prompt.endswith("<think></think>")


def test_generate_gives_a_whole_value_or_raises(loaded, tiny):
    pair = tiny, loaded[1]
    result = generate(*pair, QUESTION, Person, max_tokens=30, sampler=make_sampler(1.0))
    assert isinstance(result.value, Person) and result.prompt.endswith("<|im_start|>assistant\n")
    assert generate(*pair, "Say:", fg.Choice([" a"]), chat=False).text == " a"
    assert generate(*pair, "Say:", fg.Regex("1234"), max_new_tokens=5).text == "1234"
    with pytest.raises(fg.TruncatedError):
        generate(*pair, "Say:", fg.Regex("1234"), max_new_tokens=4)
    tools = fg.ToolCalls([Person], tool_choice="none")
    assert generate(*pair, "Hi", tools, max_tokens=2).prompt.count("Person") == 0
    assert "Person" in generate(*pair, "Hi", fg.ToolCalls([Person]), max_tokens=2).prompt
