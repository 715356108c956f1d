"""Quotes: alone, in a schema and in a Python type."""

import json
import random
import re
import runpy
from pathlib import Path
from typing import Annotated

import pydantic
import pytest
from naive import accepts, check_every_configuration, toy_vocabulary

import fsm_guide as fg
from fsm_guide.results.result import Result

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
    with pytest.raises(fg.UsageError, match='"exact" or "any"'):
        fg.Substring("a", whitespace="flexible")
    with pytest.raises(fg.UnsatisfiableError, match="no word"):
        fg.Substring(" \n")
    with pytest.raises(fg.ConstraintError, match="applies to a str, not to list"):
        fg.JsonSchema(Annotated[list[str], fg.Substring("a")])
    for keyword in ("x-substring-of", "x-substring-unit", "x-substring-whitespace"):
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


@pytest.mark.parametrize("unit", ["auto", "word", "character"])
@pytest.mark.parametrize("whitespace", ["exact", "any"])
def test_the_masks_and_the_spans_agree_with_a_list_of_all_places(unit, whitespace):
    rng = random.Random(0)
    for _ in range(6):
        document = "a" + "".join(rng.choices(["a", "b.", " ", " ", "\n", "\xa0"], k=12))
        pattern = r"(?s)." if unit == "character" else r"\w+|\S"
        words = [word.span() for word in re.finditer(pattern, document)]
        places = {}
        for start, end in sorted({(start, end) for start, _ in words for _, end in words}):
            part = document[start:end]
            spaced = re.sub(r"\s+", " ", part) if whitespace == "any" else None
            if part and part != spaced:
                places.setdefault(part, []).append((start, end))
            cuts_a_run = any(re.fullmatch(r"\s\s", document[i - 1 : i + 1]) for i in (start, end))
            if spaced and not cuts_a_run:
                places.setdefault(spaced, []).append((start, end))
        quote = fg.Substring(document, unit=unit, whitespace=whitespace)
        index, in_json = index_of(quote), index_of(fg.JsonSchema(Annotated[str, quote]))
        for text in {*places, *(each.replace(" ", "\n", 1) for each in places), "", "b  b"}:
            assert quote.spans(text) == places.get(text, []), (document, text)
            verdicts = accepts(index, text), accepts(in_json, json.dumps(text))
            assert {*verdicts, parses(in_json.constraint, text)} == {text in places}


class Finding(pydantic.BaseModel):
    quotes: list[Annotated[str, fg.Substring(..., whitespace="any")]]
    term: Annotated[str, fg.Substring("a glossary")] | None
    note: str


def result_of(constraint, text):
    guide = index_of(constraint).guide()
    for token in [*(TOY.tokens.index(bytes([byte])) for byte in text.encode()), *TOY.eos_token_ids]:
        guide.advance(token)
    return Result(guide)


def test_one_model_serves_many_documents():
    text = '{"quotes": ["a", "b c"], "term": "a", "note": "a"}'
    result = result_of(fg.JsonSchema(Finding, document="a b\nc a"), text)
    assert result.value == Finding(quotes=["a", "b c"], term="a", note="a")
    assert result.spans == {"/quotes/0": [(0, 1), (6, 7)], "/quotes/1": [(2, 5)], "/term": [(0, 1)]}
    other = fg.JsonSchema(Finding, document="a c b")
    assert not accepts(index_of(other), text) and not parses(other, json.loads(text))
    assert "copied exactly" in fg.instructions(Finding)
    with pytest.raises(fg.ConstraintError, match="items/x-substring-of.*no document yet"):
        index_of(fg.JsonSchema(Finding))
    with pytest.raises(fg.UsageError, match="no field quotes it"):
        fg.JsonSchema(str, document="a")
    with pytest.raises(fg.UsageError, match="needs its document"):
        index_of(fg.Substring(...))


QUOTED = {"type": "object", "properties": {"q": {"x-substring-of": "a b"}}}
TOOLS = [{"name": "f", "parameters": QUOTED}]


@pytest.mark.parametrize(
    ("constraint", "text", "pointer"),
    [
        (fg.Substring("a b"), "b", ""),
        (fg.Reasoning(QUOTED), 'a</think>{"q": "b"}', "/q"),
        (fg.ToolCalls(TOOLS, answer=QUOTED), '{"q": "b"}', "/content/q"),
        (
            fg.ToolCalls(TOOLS),
            '<tool_call>\n{"name": "f", "arguments": {"q": "b"}}\n</tool_call>',
            "/tool_calls/0/function/arguments/q",
        ),
        (fg.JsonSchema({"anyOf": [QUOTED | {"required": ["x"]}, {}]}), '{"q": "b"}', None),
        (fg.Regex("b"), "b", None),
    ],
)
def test_a_result_has_the_spans_of_the_fields_that_quote(constraint, text, pointer):
    result = result_of(constraint, text)
    assert result.spans == ({} if pointer is None else {pointer: [(2, 3)]})
    assert result.spans.keys() <= result.fields.keys()


def test_a_chinese_document_needs_no_table_of_states_by_characters():
    rng = random.Random(0)
    document = "".join(map(chr, rng.choices(range(0x4E00, 0x4E00 + 2000), k=8000)))
    limits = fg.Limits(max_memory=2**25)  # The table would take twice that.
    schema = {"type": "string", "x-substring-of": document, "maxLength": 30}
    index = fg.compile(fg.JsonSchema(schema), TOY, cache=None, limits=limits)
    for escaped in (False, True):
        parts = document[70:100], document[70:101], document[70:90:2]
        found = [accepts(index, json.dumps(part, ensure_ascii=escaped)) for part in parts]
        assert found == [True, False, False]
    with pytest.raises(fg.LimitError, match="max_memory"):
        fg.compile(fg.JsonSchema(schema | {"minLength": 3}), TOY, cache=None, limits=limits)


def test_the_example_quotes_its_documents(smollm2, capsys):
    pytest.importorskip("torch")
    last = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "quoted_evidence.py"))
    quoted = last["review"][last["start"] : last["end"]]
    assert quoted.split() == last["result"].value.evidence.split() != []
    assert capsys.readouterr().out.count("at characters") == 2
