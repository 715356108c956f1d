"""`rank`, against scoring every label by itself with no cache."""

import contextlib
import enum
import math
import random
from typing import Literal

import pytest
import torch

import fsm_guide as fg
from fsm_guide.integrations.transformers import LogitsProcessor, generate, rank

LONG = "a very long label that goes on and on, and then"
LABELS = ["New", "New York", "New York City", "Newark", "New Mexico", "", " é😀", "12", "125"]
LABELS += [f"{LONG} stops", f"{LONG} does not stop", "New"]


@pytest.fixture(scope="module")
def tokenizer(smollm2_model):
    return smollm2_model[1]


def score(model, tokenizer, prompt, text):
    asked, written = tokenizer(prompt)["input_ids"], [*tokenizer(text)["input_ids"], 2]
    with torch.no_grad():
        logits = model(torch.tensor([asked + written]), use_cache=False).logits[0]
    return float(logits[len(asked) - 1 : -1].log_softmax(1)[range(len(written)), written].sum())


@contextlib.contextmanager
def counting_tokens(model):
    counts = []
    hook = model.get_input_embeddings().register_forward_hook
    with hook(lambda _, inputs, __: counts.append(inputs[0].numel())):
        yield counts


@pytest.mark.parametrize(
    ("kind", "settings"),
    [("llama", {}), ("gpt2", {}), ("mistral", {"sliding_window": 5}), ("mamba", {})],
)
def test_it_equals_scoring_every_label(tiny_model, tokenizer, kind, settings):
    model, prompt = tiny_model(kind, **settings), "Which of these is it, then?"
    scores = {text: score(model, tokenizer, prompt, text) for text in LABELS}
    expected, total = sorted(scores, key=scores.get)[::-1], sum(map(math.exp, scores.values()))
    for top_k, batch_size in [(None, 32), (4, 2), (1, 1), (99, 3)]:
        options = {"top_k": top_k, "batch_size": batch_size, "chat": False}
        best = rank(model, tokenizer, prompt, fg.Choice(LABELS), **options)
        assert [each.text for each in best] == [each.value for each in best] == expected[:top_k]
        assert best.mass * 0.999 <= total <= best.max_mass * 1.001
        for each in best:
            assert each.logprob == pytest.approx(scores[each.text], abs=1e-2)
            if each.share is not None or len(best) == len(scores):
                assert each.share == pytest.approx(math.exp(each.logprob) / total, rel=0.011)


def test_an_encoder_decoder(t5_model):
    model, tokenizer = t5_model
    prompt, labels = (
        "translate English to German: Good morning",
        ["Guten Tag", "Guten Morgen", "Ja"],
    )
    best = rank(model, tokenizer, prompt, fg.Choice(labels))
    assert best[0].text == "Guten Morgen"
    for each in best:
        inputs = tokenizer(prompt, text_target=each.text, return_tensors="pt")
        with torch.no_grad():
            expected = -float(model(**inputs).loss) * inputs["labels"].numel()
        assert each.logprob == pytest.approx(expected, abs=1e-2)


def test_most_of_many_labels_never_reach_the_model(tiny_model, tokenizer):
    rng, model = random.Random(0), tiny_model()
    words = sorted(word for word in tokenizer.get_vocab() if word.isascii() and word.isalpha())
    firsts, rests = rng.sample(words, 400), ["", *(f" {word}" for word in rng.sample(words, 9))]
    labels = [first + rest for first in firsts for rest in rests]
    with counting_tokens(model) as counts:
        assert len(rank(model, tokenizer, "Hi", fg.Choice(labels))) == 5
    own_tokens = sum(map(len, tokenizer(labels)["input_ids"]))
    chat = [{"role": "user", "content": "Hi"}]
    prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_dict=True)
    assert sum(counts) < (own_tokens + len(labels) * len(prompt["input_ids"])) / 10
    assert sum(counts) < own_tokens  # Even if the prompt were read only once.


def test_enums_give_typed_values(tiny_model, tokenizer):
    model, colour = tiny_model(), enum.Enum("Colour", {"RED": "red", "GREEN": "grün"})
    best = rank(model, tokenizer, "Hi", colour, chat=False)
    assert {each.text: each.value for each in best} == {'"red"': colour.RED, '"grün"': colour.GREEN}
    assert best[0].logprob == pytest.approx(score(model, tokenizer, "Hi", best[0].text), abs=1e-2)
    assert {each.text for each in rank(model, tokenizer, "Hi", Literal[1, None])} == {"1", "null"}
    schema = {"enum": ["a", "bb", 3], "type": "string", "maxLength": 1}
    assert [each.value for each in rank(model, tokenizer, "Hi", schema)] == ["a"]


def test_a_result_has_the_same_log_probabilities(tiny_model, tokenizer, smollm2):
    model, index = tiny_model(), fg.compile(fg.Choice(["New York City"]), smollm2)
    result = generate(model, tokenizer, "Hi", index, chat=False)
    expected = pytest.approx(score(model, tokenizer, "Hi", "New York City"), abs=1e-2)
    assert result.fields[""].logprob == expected
    assert sum(token.logprob for token in result.tokens) == expected

    processor = LogitsProcessor(fg.compile(fg.Regex("[0-9]{3}"), smollm2), record=True)
    inputs = tokenizer("Hi", return_tensors="pt")
    rows = model.generate(**inputs, logits_processor=[processor], max_new_tokens=5, num_beams=2)
    (result,) = processor.results(rows)
    expected = pytest.approx(score(model, tokenizer, "Hi", result.text), abs=1e-2)
    assert result.fields[""].logprob == expected


@pytest.mark.parametrize(
    ("constraint", "options", "message"),
    [
        (fg.Regex("a+"), {}, "rank takes a Choice"),
        ({"type": "string"}, {}, "rank takes a Choice"),
        (["a", "b"], {}, "wrap it"),
        (fg.Choice(["a"]), {"top_k": 0}, "top_k is 0"),
        (fg.Choice(["a " * 9]), {"chat": False}, "no room"),
    ],
)
def test_misuse(tiny_model, tokenizer, constraint, options, message):
    with pytest.raises(fg.UsageError, match=message):
        rank(tiny_model("gpt2", n_positions=8), tokenizer, "Hi", constraint, **options)
