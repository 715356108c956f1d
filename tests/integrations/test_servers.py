"""What the SGLang and vLLM integrations share. The engines' own tests are in tests/engines."""

import pytest

import fsm_guide as fg
from fsm_guide.integrations.servers import served_vocabulary, start_compiler
from tests.naive import accepts, toy_vocabulary

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(autouse=True)
def no_settings(monkeypatch):
    for name in ("FSM_GUIDE_BUNDLE", "FSM_GUIDE_BUNDLE_ONLY"):
        monkeypatch.delenv(name, raising=False)


def test_a_bundle_made_from_the_models_name_fits_the_server(smollm2):
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
    assert served_vocabulary(tokenizer, 50_000, [2]).fingerprint == smollm2.fingerprint


def test_no_stray_space_no_token_without_a_logit_and_every_eos(mistral_data):
    vocabulary = served_vocabulary(mistral_data / "tokenizer.model.v1", 31_000, [32_005])
    assert vocabulary.eos_token_ids == (2, 32_005)
    assert not any(vocabulary.tokens[31_000:])
    first = fg.compile(fg.Choice(["yes"]), vocabulary, cache=None).guide().allowed_tokens()
    assert {vocabulary.tokens[i] for i in first} == {b"y", b"ye", b"yes"}


def test_the_environment_names_a_bundle(monkeypatch, tmp_path):
    vocabulary = toy_vocabulary()
    fg.compile_many([fg.Regex("yes")], vocabulary, output=tmp_path / "all.bundle", workers=1)
    monkeypatch.setenv("FSM_GUIDE_BUNDLE", str(tmp_path / "all.bundle"))
    monkeypatch.setenv("FSM_GUIDE_BUNDLE_ONLY", "1")
    with start_compiler(vocabulary) as compiler:
        assert accepts(compiler.submit(fg.Regex("yes")).result(0), "yes")
        assert isinstance(compiler.submit(fg.Regex("no")).exception(0), fg.ConstraintError)
    with pytest.raises(fg.IndexFileError, match="FSM_GUIDE_BUNDLE: .*eos_token_ids="):
        start_compiler(toy_vocabulary("other"))


@pytest.mark.parametrize(("value", "why"), [("1", "must name a bundle"), ("maybe", "1 or 0")])
def test_a_bad_setting_stops_the_start(monkeypatch, value, why):
    monkeypatch.setenv("FSM_GUIDE_BUNDLE_ONLY", value)
    with pytest.raises(fg.UsageError, match=why):
        start_compiler(toy_vocabulary())
