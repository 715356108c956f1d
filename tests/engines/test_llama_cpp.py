"""The processor for llama-cpp-python, on a real model."""

import os
import re
import subprocess
import sys
from pathlib import Path

import llama_cpp
import numpy as np
import pytest
from llama_cpp.llama_speculative import LlamaPromptLookupDecoding

import fsm_guide as fg
from fsm_guide.integrations.llama_cpp import LogitsProcessor, vocabulary_of
from tests.engines.serving import MODEL, QUESTION, Person

PATTERN = r"[A-C]\d-(yes|no)"


def load(**options):
    path = Path(os.environ["ENGINES_HOME"]) / "smollm2.gguf"
    if not path.exists():
        converter, unfinished = Path(sys.prefix, "bin/convert_hf_to_gguf.py"), f"{path}.part"
        arguments = [converter, MODEL, "--outtype", "q8_0", "--outfile", unfinished]
        subprocess.run([sys.executable, *arguments], check=True)
        os.replace(unfinished, path)
    threads = {"n_threads": 1, "n_threads_batch": 1}
    return llama_cpp.Llama(str(path), seed=0, verbose=False, **threads, **options)


@pytest.fixture(scope="module")
def llama():
    return load()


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


def test_valid_json_from_a_chat(llama, vocabulary):
    index = fg.compile(fg.JsonSchema(Person), vocabulary)
    with LogitsProcessor(index) as processor:
        reply = llama.create_chat_completion(QUESTION, logits_processor=[processor], temperature=0)
    assert isinstance(index.constraint.parse(reply["choices"][0]["message"]["content"]), Person)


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
    drafting = load(draft_model=LlamaPromptLookupDecoding(num_pred_tokens=4), logits_all=True)
    options = {"prompt": "one two three, one two four, one two three, \n", "temperature": 0}
    with processor:
        assert complete(drafting, processor, **options) == complete(llama, processor, **options)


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
