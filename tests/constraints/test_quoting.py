"""Quotes: alone, in a schema and in a Python type."""

import json
import random
import re
from typing import Annotated

import pydantic
import pytest
from naive import accepts, check_every_configuration, toy_vocabulary

import fsm_guide as fg

TOY = toy_vocabulary("to", " be", 'be"', '\\"', "or not", "é", '",')
DOCUMENT = 'to be, "or" not\n to be\\é tobe'
PARTS = sorted({DOCUMENT[i:j] for j in range(len(DOCUMENT) + 1) for i in range(j + 1)})
OTHERS = ["to not", "be be", "To", "x"]


def index_of(constraint):
    return fg.compile(constraint, TOY, cache=None)


def expected(unit):
    if unit == "character":
        return {part for part in PARTS if part}
    spans = [word.span() for word in re.finditer(r"\w+|\S", DOCUMENT)]
    return {DOCUMENT[start:end] for start, _ in spans for _, end in spans if start < end}


def parses(constraint, value):
    try:
        return constraint.parse(json.dumps(value)) == value
    except fg.ValidationError:
        return False


@pytest.mark.parametrize("unit", ["auto", "word", "character"])
def test_exactly_the_quotes_are_allowed(unit, tmp_path):
    index_of(constraint := fg.Substring(DOCUMENT, unit=unit)).save(tmp_path / "index")
    index = fg.Index.load(tmp_path / "index", TOY)
    assert {text for text in PARTS + OTHERS if accepts(index, text)} == expected(unit)
    assert index.constraint == constraint and index.fsm.states
    assert check_every_configuration(index, 2)


@pytest.mark.parametrize("unit", ["word", "character"])
@pytest.mark.parametrize(
    "more", [{}, {"maxLength": 5}, {"minLength": 4, "maxLength": 7}, {"pattern": "^t.*e$"}]
)
def test_in_a_schema_and_in_a_type(unit, more):
    names = {"minLength": "min_length", "maxLength": "max_length", "pattern": "pattern"}
    field = pydantic.Field(**{names[keyword]: value for keyword, value in more.items()})
    plain, quote = fg.JsonSchema(more), fg.Substring(DOCUMENT, unit=unit)
    wanted = {text for text in expected(unit) if parses(plain, text)}
    schema = {"type": "string", "x-substring-of": DOCUMENT, "x-substring-unit": unit, **more}
    for source in (schema, Annotated[str, quote, field], Annotated[str, field, quote]):
        index = index_of(constraint := fg.JsonSchema(source))
        assert {text for text in PARTS + OTHERS if accepts(index, json.dumps(text))} == wanted
        assert {text for text in PARTS[::7] if parses(constraint, text)} == wanted & {*PARTS[::7]}
    assert check_every_configuration(index, 2)


def test_words_keep_their_marks():
    schema = fg.JsonSchema(Annotated[str, fg.Substring("हिन्दी cafe\u0301s")])
    index = index_of(schema)
    for text, is_word in [("हिन्दी", True), ("ह", False), ("cafe", False), ("cafe\u0301s", True)]:
        assert (
            accepts(index, json.dumps(text, ensure_ascii=False)) == is_word == parses(schema, text)
        )


@pytest.mark.parametrize(
    "words",
    [
        "据|报|道|，|华|为|在|2024|年|推|出|Mate60|手|机|。",
        "ソ|ニ|ー|は|PlayStation5|を|１２|月|に|、|人|々|𠮷|ｶﾞ|か\u3099|葛\U000e0100",
        "บ|ริ|ษั|ท|น้ำ|ดี|๒๕๖๗| |Apple",
        "ນ້ຳ|ດີ| |ភា|សា| |မြ|န်|မာ| |བོ|ད",
        "❤\ufe0f|cafe\u0301s| |Москва| |서울은| |हिन्दी_x",
    ],
)
def test_scripts_without_spaces_are_cut_at_characters(words):
    words = words.split("|")
    text = "".join(words)
    runs = {"".join(words[i:j]) for j in range(len(words) + 1) for i in range(j)}
    parts = {text[i:j] for j in range(len(text) + 1) for i in range(j)}
    wanted = {run for run in runs if run == run.strip()}
    index = index_of(fg.Substring(text))
    assert {part for part in parts if accepts(index, part)} == wanted
    for source in ({"type": "string", "x-substring-of": text}, Annotated[str, fg.Substring(text)]):
        index = index_of(constraint := fg.JsonSchema(source))
        assert {part for part in parts if accepts(index, json.dumps(part))} == wanted
        assert {part for part in parts if parses(constraint, part)} == wanted


def test_the_unit_word_cuts_no_run_of_letters():
    quote = fg.Substring("华为手机，好", unit="word")
    assert accepts(index_of(quote), "华为手机") and not accepts(index_of(quote), "华为")
    assert not parses(fg.JsonSchema(Annotated[str, quote]), "华为")


def test_quotes_combine_with_logic_and_other_types():
    both = Annotated[str | None, fg.Substring("a b c"), fg.Substring("b c d")]
    index = index_of(fg.JsonSchema(both))
    assert [v for v in ("a", "b c", "d", None) if accepts(index, json.dumps(v))] == ["b c", None]
    index = index_of(fg.JsonSchema({"enum": ["a", "z"], "not": {"x-substring-of": "a b"}}))
    assert accepts(index, '"z"') and not accepts(index, '"a"')


def test_pydantic_checks_the_quote_too():
    with pytest.raises(pydantic.ValidationError, match="a quote from"):
        pydantic.TypeAdapter(Annotated[str, fg.Substring("to be")]).validate_python("o b")


def test_bad_input():
    with pytest.raises(fg.ConstraintError, match="must be a str"):
        fg.Substring(["a"])
    with pytest.raises(fg.UsageError, match='"word" or "character"'):
        fg.Substring("a", unit="line")
    with pytest.raises(fg.UnsatisfiableError, match="no word"):
        fg.Substring(" \n")
    with pytest.raises(fg.ConstraintError, match="applies to a str, not to list"):
        fg.JsonSchema(Annotated[list[str], fg.Substring("a")])
    for keyword in ("x-substring-of", "x-substring-unit"):
        with pytest.raises(fg.ConstraintError, match=f"#/{keyword}"):
            index_of(fg.JsonSchema({"x-substring-of": "a", keyword: ["b"]}))
    with pytest.raises(fg.LimitError, match="#/x-substring-of.*max_states"):
        schema = fg.JsonSchema({"x-substring-of": "a" * 99})
        fg.compile(schema, TOY, cache=None, limits=fg.Limits(max_states=50))


def test_advice_knows_of_quotes():
    assert "copied exactly" in fg.instructions({"type": "string", "x-substring-of": "a b"})
    findings = fg.check_schema({"type": "string", "maxLength": 9, "x-substring": "a b"})
    assert [finding.fix for finding in findings] == ['Use "x-substring-of"']


def test_a_document_of_100_000_characters():
    rng = random.Random(0)
    words = ["".join(rng.choices("etaoinshré", k=rng.randint(1, 9))) for _ in range(3000)]
    quoted = rng.choices(words, k=17_500)
    document = " ".join(quoted)
    assert len(document) > 100_000
    index = index_of(
        fg.JsonSchema({"type": "string", "x-substring-of": document, "maxLength": 300})
    )
    assert accepts(index, json.dumps(" ".join(quoted[9000:9020])))
    assert not accepts(index, json.dumps(" ".join(quoted[9000:9020:2])))


@pytest.mark.model
def test_the_example_quotes_its_document(smollm2_model):
    from examples import quoted_evidence  # It needs torch.

    finding = quoted_evidence.extract(*smollm2_model, quoted_evidence.REVIEW, "the room")
    assert finding.evidence and finding.evidence in quoted_evidence.REVIEW
