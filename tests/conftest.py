"""Fixtures for all tests: a private cache, and real vocabularies that load once."""

import importlib.util
import os
import signal
from pathlib import Path

import pytest

from fsm_guide.vocabulary.vocabulary import Vocabulary

os.environ.setdefault("OMP_NUM_THREADS", "1")  # The tests already run on every core.

# These import torch and transformers, which `make test-versions` does without.
WITH_TORCH = [
    "integrations/test_[gp]*",
    "integrations/test_serve.py",
    "manual/test_batch_loop.py",
    "grammar/*_examples.py",
]
collect_ignore_glob = [] if importlib.util.find_spec("torch") else WITH_TORCH
FROM_THE_HUB = {"smollm2", "gpt2", "t5", "smollm2_model", "t5_model", "tiny_model"}


def pytest_collection_modifyitems(items):
    """Mark the tests that need a model's files, by a fixture or by a parameter that names one."""
    for item in items:
        parameters = getattr(getattr(item, "callspec", None), "params", {}).values()
        names = [*item.fixturenames, *(each for each in parameters if isinstance(each, str))]
        if FROM_THE_HUB.intersection(names):
            item.add_marker(pytest.mark.model)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep the tests, and the processes that they start, out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FSM_GUIDE_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("TOKENIZERS_PARALLELISM", "false")  # Tests fork.
        yield


@pytest.fixture(scope="session")
def mistral_data():
    """The folder of tokenizer files that mistral-common ships."""
    return Path(importlib.util.find_spec("mistral_common").origin).parent / "data"


@pytest.fixture(scope="session")
def smollm2():
    """Byte-level BPE: 49,152 tokens. Some control bytes have no token, and pad is EOS."""
    return Vocabulary.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")


@pytest.fixture(scope="session")
def gpt2():
    """Byte-level BPE: 50,257 tokens."""
    return Vocabulary.from_pretrained("openai-community/gpt2")


@pytest.fixture(scope="session")
def t5():
    """SentencePiece without byte fallback: 32,100 tokens, and none for `{`."""
    return Vocabulary.from_pretrained("google-t5/t5-small")


@pytest.fixture(scope="session")
def tekken(mistral_data):
    """Ranked bytes: 131,072 tokens, of which the first 1,000 are special."""
    return Vocabulary.from_pretrained(mistral_data / "tekken_240911.json")


@pytest.fixture(scope="session")
def mistral(mistral_data):
    """SentencePiece with byte fallback: 32,000 tokens. Decoding drops the leading space."""
    return Vocabulary.from_pretrained(mistral_data / "tokenizer.model.v1")


def load_model(name, kind="AutoModelForCausalLM"):
    import transformers

    model = getattr(transformers, kind).from_pretrained(name).float()
    return model, transformers.AutoTokenizer.from_pretrained(name, padding_side="left")


@pytest.fixture(scope="session")
def smollm2_model():
    """The real SmolLM2-135M-Instruct, and its tokenizer."""
    return load_model("HuggingFaceTB/SmolLM2-135M-Instruct")


@pytest.fixture(scope="session")
def t5_model():
    """The real T5-small, an encoder-decoder, and its tokenizer."""
    return load_model("google-t5/t5-small", "AutoModelForSeq2SeqLM")


@pytest.fixture(scope="session")
def tiny_model():
    """Return a function that builds a model with random weights, by default for SmolLM2's ids."""
    import torch
    import transformers

    def build(kind="llama", **settings):
        sizes = {"hidden_size": 16, "num_hidden_layers": 2, "vocab_size": 49_152}
        if kind != "mamba":
            sizes |= {"num_attention_heads": 2, "num_key_value_heads": 2, "intermediate_size": 32}
        usual = {"bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 2, "initializer_range": 0.5}
        config = transformers.AutoConfig.for_model(kind, **sizes | usual | settings)
        torch.manual_seed(0)
        return transformers.AutoModelForCausalLM.from_config(config).eval()

    return build


@pytest.fixture(scope="session", autouse=True)
def ctrl_c_interrupts():
    """A shell's background job starts with Ctrl-C ignored, and so would its children."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)
