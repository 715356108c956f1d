"""Drafts change how many passes an output takes, and nothing else."""

import collections
import itertools
import json
import random

import pytest
import tokenizers
import torch
import transformers

import fsm_guide as fg
from fsm_guide.integrations.transformers import drafts, generate, stream

WORDS = ["[", "]", ",", "true", "false", "{", "}", '"a"', '"b"', ":", "1", "2", "<eos>"]
EOS = len(WORDS) - 1
TOY = fg.Vocabulary([*(word.encode() for word in WORDS[:EOS]), None], [EOS])
PAIR = {
    "type": "object",
    "properties": {"a": {"type": "boolean"}, "b": {"enum": [1, 2, 12]}},
    "required": ["a", "b"],
    "additionalProperties": False,
}
PROMPTS = ["1", "true 2 , false 1 1 2", "2 2 true"]


def array_of(items, **sizes):
    schema = fg.JsonSchema({"type": "array", "items": items, **sizes}, whitespace="compact")
    return fg.compile(schema, TOY, cache=None)


PAIRS = array_of(PAIR, minItems=4, maxItems=6)


@pytest.fixture(scope="module")
def toy(tiny_model):
    """Return a function that builds a model for the toy vocabulary, and its tokenizer."""
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel(dict(zip(WORDS, itertools.count()))))
    words.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    words.decoder = tokenizers.decoders.Fuse()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words, eos_token="<eos>")
    ids = {"vocab_size": len(WORDS), "eos_token_id": EOS, "pad_token_id": EOS}

    def build(kind="llama", **settings):
        if kind != "t5":
            return tiny_model(kind, **ids | settings), tokenizer
        torch.manual_seed(0)
        sizes = {"d_model": 16, "d_ff": 16, "d_kv": 4, "num_layers": 1, "num_heads": 2}
        config = transformers.T5Config(**sizes, **ids, decoder_start_token_id=EOS)
        return transformers.T5ForConditionalGeneration(config).eval(), tokenizer

    return build


@pytest.fixture
def wild_guesses(monkeypatch):
    """Let guides propose any legal tokens, EOS too, so that drafts fail in every place."""
    rng = random.Random(0)

    def propose(guide, max_tokens, **_):
        ahead = guide.fork()
        for _ in range(rng.randint(0, max_tokens)):
            ahead.advance(rng.choice(ahead.allowed_tokens()))
        return ahead.tokens[len(guide.tokens) :]

    monkeypatch.setattr(fg.Guide, "propose", propose)


def assert_same(results, expected):
    for result, other in zip(results, expected, strict=True):
        assert (result.token_ids, result.status) == (other.token_ids, other.status)
        assert (result.flagged, result.budget_shaped) == (other.flagged, other.budget_shaped)
        figures = [
            [value for t in each.tokens for value in (t.kept, t.logprob, t.masked_logprob)]
            for each in (result, other)
        ]
        assert figures[0] == pytest.approx(figures[1], abs=1e-3)


@pytest.mark.parametrize(
    ("kind", "settings", "can_cut"),
    [
        ("llama", {}, True),
        ("gpt2", {"n_positions": 40}, True),
        ("bloom", {}, True),
        ("mistral", {"sliding_window": 4}, True),
        ("gemma2", {"sliding_window": 12, "head_dim": 8}, True),
        ("t5", {}, True),
        ("mamba", {}, False),
        ("lfm2", {"layer_types": ["conv", "full_attention"]}, False),
    ],
)
def test_any_cache_gives_the_same_batch(toy, wild_guesses, kind, settings, can_cut):
    pair, options = toy(kind, **settings), {"temperature": 2, "seed": 0}
    results = generate(*pair, PROMPTS, PAIRS, drafts=True, **options)
    assert_same(results, generate(*pair, PROMPTS, PAIRS, drafts=False, **options))
    accepted = sum(each.passes.accepted for each in results)
    assert (0 < accepted < sum(each.passes.drafted for each in results)) == can_cut


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"skip_forced": False, "repetition_penalty": 1.5},
        {"record": False},
        {"max_new_tokens": 17},
        {"max_new_tokens": 18, "record": False},
        {"max_tokens": 45, "temperature": 3, "top_k": 2, "seed": 1},
    ],
)
def test_any_options_give_the_same_output(toy, wild_guesses, options):
    pair = toy()
    expected = generate(*pair, PROMPTS, PAIRS, drafts=False, **options)
    for wanted, size in ((True, 3), (None, 1)):
        results = generate(*pair, PROMPTS, PAIRS, drafts=wanted, batch_size=size, **options)
        assert_same(results, expected)


def test_sampling_keeps_its_distribution(toy):
    (model, tokenizer), n_samples = toy(initializer_range=0.2), 600
    index, exact = (
        array_of(
            PAIR | {"properties": {"a": {"const": 1}, "b": {"enum": [1, 2]}}},
            minItems=3,
            maxItems=3,
        ),
        {},
    )
    for digits in itertools.product((1, 2), repeat=3):
        text = json.dumps([{"a": 1, "b": each} for each in digits], separators=",:")
        guide, token_ids, exact[text] = index.guide(), TOY.encode(text), 1.0
        with torch.no_grad():
            logits = model(torch.tensor([[WORDS.index("1"), *token_ids]])).logits[0]
        for token_id, scores in zip(token_ids, logits.exp(), strict=False):
            exact[text] *= float(scores[token_id] / scores[guide.allowed_tokens()].sum())
            guide.advance(token_id)
    options = {"num_return_sequences": n_samples, "seed": 0, "record": False, "drafts": True}
    results = generate(model, tokenizer, "1", index, **options)
    counts = collections.Counter(each.text for each in results)
    squares = sum(
        (counts[text] - n_samples * p) ** 2 / (n_samples * p) for text, p in exact.items()
    )
    assert squares < 18.5  # With 7 degrees of freedom, chance exceeds this once in 100 times.
    accepted = sum(each.passes.accepted for each in results)
    assert n_samples < accepted < sum(each.passes.drafted for each in results) - n_samples


def cost_of(pair, *arguments, **options):
    """Return what the passes of a call cost by the estimate for a CPU, and its result."""
    cost, costs = drafts.cost_on(pair[0], None), []
    hook = pair[0].get_input_embeddings().register_forward_hook
    with hook(lambda _, inputs, __: costs.append(cost(inputs[0].numel()))):
        result = generate(*pair, *arguments, **options)
    assert result.passes.count == len(costs)
    return sum(costs), result


def test_drafts_that_are_always_wrong_cost_little(toy, monkeypatch):
    pair, index = toy(), fg.compile(fg.Regex("[12]{60}"), TOY, cache=None)
    plain, result = cost_of(pair, "1", index, drafts=False)
    wrong = [TOY.encode({"1": "2", "2": "1"}[digit])[0] for digit in result.text]
    monkeypatch.setattr(fg.Guide, "propose", lambda g, n, **_: wrong[len(g.tokens) :][:n])
    spent, result = cost_of(pair, "1", index)
    assert result.passes.accepted == 0 < result.passes.drafted
    assert plain < spent <= 1.04 * plain < 0.6 * cost_of(pair, "1", index, drafts=True)[0]


def test_half_precision_on_a_cpu_drafts_only_on_request(toy):
    model, tokenizer = toy()
    results = [generate(model.bfloat16(), tokenizer, "1", PAIRS, drafts=d) for d in (None, True)]
    assert [each.passes.drafted > 0 for each in results] == [False, True]


def test_a_stream_sends_no_token_that_was_not_taken(toy, wild_guesses):
    pieces = stream(*toy(), "1", PAIRS, drafts=True)
    assert "".join(pieces) == generate(*toy(), "1", PAIRS, drafts=False).text
    assert 0 < pieces.result.passes.accepted < pieces.result.passes.drafted


def test_a_real_model_writes_the_same_for_less(smollm2_model):
    fields = {"full_name": {"type": "string"}, "age_in_years": {"type": "integer"}}
    schema = {"properties": fields, "required": [*fields], "additionalProperties": False}
    call = "As JSON: Marie Dupont is 34.", schema | {"type": "object"}
    (plain, expected), (spent, result) = (
        cost_of(smollm2_model, *call, drafts=wanted) for wanted in (False, None)
    )
    assert_same([result], [expected])
    assert spent < plain and result.passes.count < expected.passes.count
