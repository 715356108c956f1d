"""The processor for llama-cpp-python, on a real model."""

import pickle
import re

import llama_cpp
import numpy as np
import pytest
from llama_cpp.llama_speculative import LlamaPromptLookupDecoding

import fsm_guide as fg
from fsm_guide.integrations.llama_cpp import DraftModel, LogitsProcessor, generate, vocabulary_of
from tests.engines.drafting import assert_drafts_pay, run_llama_cpp
from tests.engines.serving import QUESTION, Person, load_llama
from tests.templates.dialects import DIALECTS

PATTERN = r"[A-C]\d-(yes|no)"


@pytest.fixture(scope="module")
def llama():
    return load_llama()


@pytest.fixture(scope="module")
def vocabulary(llama):
    return vocabulary_of(llama)


@pytest.fixture
def processor(vocabulary):
    return LogitsProcessor(fg.compile(fg.Regex(PATTERN), vocabulary))


def complete(llama, *processors, prompt="A code:", **options):
    listed = llama_cpp.LogitsProcessorList(processors)
    return llama(prompt, logits_processor=listed, max_tokens=40, **options)["choices"][0]["text"]


def test_the_vocabulary_is_what_llama_cpp_decodes(llama, vocabulary):
    buffer = llama_cpp.ctypes.create_string_buffer(1024)
    for i, token in enumerate(vocabulary.tokens):
        n = llama_cpp.llama_token_to_piece(llama._model.vocab, i, buffer, 1024, 0, False)
        assert (token or b"") == buffer.raw[:n]


def test_the_vocabulary_splits_a_text_as_llama_cpp_does(llama, vocabulary):
    text, copied = ',\n  "age": ', pickle.loads(pickle.dumps(vocabulary))
    assert vocabulary.encode(text) == copied.encode(text) == llama.tokenize(text.encode(), False)


def test_valid_json_from_a_chat(llama, vocabulary):
    index = fg.compile(fg.JsonSchema(Person), vocabulary)
    with LogitsProcessor(index) as processor:
        reply = llama.create_chat_completion(QUESTION, logits_processor=[processor], temperature=0)
    assert isinstance(index.constraint.parse(reply["choices"][0]["message"]["content"]), Person)


def test_generate_follows_the_chat_template(llama, monkeypatch):
    source, name = DIALECTS["name outside"], "chat_template.default"
    formatter = llama_cpp.llama_chat_format.Jinja2ChatFormatter(source, "<|im_end|>", "")
    monkeypatch.setitem(llama.metadata, "tokenizer.chat_template", source)
    monkeypatch.setitem(llama._chat_handlers, name, formatter.to_chat_handler())
    monkeypatch.setattr(llama, "chat_format", name)
    tools = fg.ToolCalls([{"name": "ping"}], tool_choice="required", parallel=False)
    result = generate(llama, "Go", tools, max_tokens=30)
    assert result.text.strip().startswith("<act=ping>") and "<act=ping>" in result.prompt


def test_a_budget_in_a_stream(llama, vocabulary):
    index = fg.compile(fg.JsonSchema(Person), vocabulary)
    with LogitsProcessor(index, max_tokens=20) as processor:
        chunks = llama("JSON:", logits_processor=[processor], max_tokens=20, stream=True)
        text = "".join(chunk["choices"][0]["text"] for chunk in chunks)
    assert isinstance(index.constraint.parse(text), Person)


def test_reuse_with_a_prompt_that_looks_like_a_next_step(llama, processor):
    for prompt in ("A code:", "A code:", "A code:A", "A code:A1"):
        assert re.fullmatch(PATTERN, complete(llama, processor, prompt=prompt, temperature=1.5))


def test_drafts_change_nothing(llama, vocabulary):
    processor = LogitsProcessor(fg.compile(fg.Regex(r"(one two three, ){3}\d"), vocabulary))
    drafting = load_llama(draft_model=LlamaPromptLookupDecoding(num_pred_tokens=4), logits_all=True)
    options = {"prompt": "one two three, one two four, one two three, \n", "temperature": 0}
    with processor:
        assert complete(drafting, processor, **options) == complete(llama, processor, **options)


def test_our_drafts_give_the_same_text_in_a_third_fewer_passes(vocabulary):
    plain, drafting = load_llama(), load_llama(draft_model=DraftModel(), logits_all=True)
    assert_drafts_pay(run_llama_cpp, plain, drafting)
    assert run_llama_cpp(drafting, {"messages": QUESTION}, 5).n_drafted == 0
    pattern = "12345[0-9]+!678"
    with LogitsProcessor(fg.compile(fg.Regex(pattern), vocabulary), max_tokens=12) as processor:
        for _ in range(3):
            assert re.fullmatch(pattern, complete(drafting, processor, temperature=1.5))


def test_token_ids_keep_the_special_tokens_that_the_text_leaves_out(llama, vocabulary):
    arguments = {"type": "object", "properties": {"a": {"const": 1}}, "required": ["a"]}
    style = fg.ToolFormat("<jupyter_start>$name:$arguments", ("<jupyter_start>",))
    function = {"name": "f", "parameters": arguments}
    tools = fg.ToolCalls([function], format=style, tool_choice="required", parallel=False)
    marker = vocabulary.special_tokens["<jupyter_start>"]

    def prefer_the_marker(_, scores):
        return scores + 100 * (np.arange(len(scores)) == marker)

    with LogitsProcessor(fg.compile(tools, vocabulary)) as processor:
        text = complete(llama, prefer_the_marker, processor, temperature=0)
    assert "<jupyter_start>" not in text and marker in processor.token_ids
    (call,) = tools.parse(processor.token_ids, vocabulary)["tool_calls"]
    assert call["function"]["name"] == "f"


def test_a_failure_ends_the_output_and_is_reported(llama, processor, caplog):
    calls = []

    def ban_the_third(_, scores):
        calls.append(None)
        return np.full_like(scores, -np.inf) if len(calls) == 3 else scores

    with pytest.raises(fg.TokenError, match="banned every token"), processor:
        text = complete(llama, ban_the_third, processor)
    assert re.fullmatch(r"[A-C]\d", text)
    assert isinstance(processor.error, fg.TokenError)
    assert "banned every token" in caplog.text
    assert re.fullmatch(PATTERN, complete(llama, processor))
    assert processor.error is None


def test_a_later_processor_that_undoes_the_mask_is_reported(llama, processor):
    with pytest.raises(fg.TokenError, match="last"), processor:
        complete(llama, processor, lambda _, s: np.arange(len(s)) == 1000, temperature=0)


def test_ctrl_c_is_not_lost(llama, processor, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("fsm_guide.integrations.llama_cpp.apply_bitmask", interrupt)
    with pytest.raises(KeyboardInterrupt), processor:
        text = complete(llama, processor)
    assert text == ""


def test_an_index_for_another_model_is_refused(llama, vocabulary):
    other = fg.Vocabulary([*vocabulary.tokens[:3], *vocabulary.tokens[:2:-1]], [2])
    processor = LogitsProcessor(fg.compile(fg.Regex(PATTERN), other))
    with pytest.raises(fg.VocabularyError, match="vocabulary_of"), processor:
        text = complete(llama, processor)
    assert text == ""


def test_a_processor_that_logit_bias_has_dropped_is_reported(llama, processor):
    with pytest.raises(fg.UsageError, match="logit_bias"), processor:
        complete(llama, processor, logit_bias={5: 1.0})


def test_outside_a_block_the_constraint_wins_over_a_ban(llama, processor):
    text = complete(llama, lambda _, scores: np.full_like(scores, -np.inf), processor)
    assert re.fullmatch(PATTERN, text) and processor.error is None


def test_generate_gives_a_value_and_its_prompt(llama):
    result = generate(llama, QUESTION, Person, temperature=0, max_tokens=40)
    assert isinstance(result.value, Person)
    assert result.prompt.endswith("in JSON.<|im_end|>\n<|im_start|>assistant\n")
    result = generate(llama, "Say:", fg.Choice([" a"]), chat=False)
    assert (result.prompt, result.text) == ("Say:", " a")
    tools = fg.ToolCalls([Person], tool_choice="required", parallel=False)
    result = generate(llama, "Ada, 36, Paris", tools, temperature=0, max_tokens=70)
    assert '- "age": an integer' in result.prompt and len(result.value["tool_calls"]) == 1


@pytest.mark.parametrize("chat", [True, False])
def test_generate_obeys_both_the_constraint_and_a_logit_bias(llama, vocabulary, chat):
    letters, (free,) = fg.Regex("[A-C]{3}"), vocabulary.encode("x")
    for letter in "AC":
        bias = {free: 200, str(vocabulary.encode(letter)[0]): 100}
        assert generate(llama, "Say:", letters, chat=chat, logit_bias=bias).text == letter * 3
    with pytest.raises(fg.UsageError, match="logit_bias"):
        generate(llama, "Say:", letters, logit_bias={-1: 1})


def test_generate_raises_whatever_would_cut_an_output_short(llama, vocabulary):
    digits = fg.Regex("1234")  # Four tokens, and EOS.
    assert generate(llama, "Say:", digits, max_new_tokens=5).text == "1234"
    for limit in (2, 4):
        with pytest.raises(fg.TruncatedError) as caught:
            generate(llama, "Say:", digits, max_new_tokens=limit)
        assert caught.value.partial_text == "1234"[:limit]
    with pytest.raises(fg.TruncatedError):
        generate(load_llama(n_ctx=32), "Say:", fg.Regex("1{600}"), chat=False)
    with pytest.raises(fg.TokenError, match="banned every token"):
        generate(llama, "Say:", digits, logit_bias={vocabulary.encode("3")[0]: -np.inf})
    with pytest.raises(fg.UsageError, match="stop cannot"):
        generate(llama, "Say:", digits, stop=["3"])
    other = fg.Vocabulary([*vocabulary.tokens[:3], *vocabulary.tokens[:2:-1]], [2])
    with pytest.raises(fg.VocabularyError):
        generate(llama, "Say:", fg.compile(digits, other))
