"""Which tokens count towards a field; the log; and the report."""

import html.parser
import json
import os

import pytest
from typer.testing import CliRunner

import fsm_guide as fg
from fsm_guide.cli.app import app
from fsm_guide.results.attribution import attribute_json, pointers_under
from fsm_guide.results.result import Observation


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        # Tokens are split at |, and the one that the model wanted follows a ~.
        ('{"|a~b|":| "~\n|x|y|"}~",', {"/a": ["x", "y"]}),
        ('{"a":| "|x|."}~.",', {"/a": ["x", '."}']}),
        ('{"a":| "|Jos|"}~é', {"/a": ["Jos", '"}']}),
        ('{"a":| "~ null|x|"}', {"/a": [' "', "x"]}),
        ('{"a|":""}~":"x', {"/a": ['":""}']}),
        ('{"a":|""|}', {"/a": []}),
        ('{"a":| |2|5|}~0', {"/a": ["2", "5", "}"]}),
        ('{"a":| 2|}~,', {"/a": [" 2"]}),
        ("2|~5", {"": ["2", ""]}),
        ('["|x|"]~",', {"": ['"]', "x"], "/0": ["x"]}),
        ('["|x|"~",|\n|]', {"": ['"', "x"], "/0": ["x"]}),
        ('{"a":| [],~ ["|"b":|[|1|]}~],', {"/a": [" [],"], "/b": ["1"], "/b/0": ["1"]}),
        ('[{"k":|true|}]', {"": ["true"], "/0/k": ["true"]}),
        ('{"a":"|cut', {"/a": ["cut"]}),
    ],
)
def test_which_tokens_count(script, expected):
    steps = [step.encode().partition(b"~") for step in script.split("|")]
    pieces, wanted = [step[0] for step in steps], [step[2] for step in steps]
    fields = attribute_json(pieces, wanted)
    assert {
        p: [pieces[i].decode() for i in f.positions + f.inner] for p, f in fields.items()
    } == expected


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ('{"a":"x|"|}', ("/a",)),
        ('{"a|":""}|', ("", "/a")),
        ('{"a":[{"b":"x|"}]|}', ("/a/0/b", "/a")),
        ('{"a":{"b":true|}|}', ("/a/b",)),
    ],
)
def test_which_pointers_a_budget_shaped(script, expected):
    assert pointers_under(script.encode().split(b"|"), {1}) == expected


BYTES = fg.Vocabulary([*(bytes([byte]) for byte in range(256)), None], [256])
SCHEMA = {"title": "<b>Ticket", "type": "object", "properties": {"level": {}, "tags": {}}}
MARKUP = "</pre><script>alert(1)</script><img src=x>'&"


def result_of(value, cut=None, doubted=b""):
    """Spell `value` byte by byte. The bytes in `doubted` keep 0.1, where the model wanted `"`."""
    guide = fg.compile(fg.JsonSchema(SCHEMA), BYTES).guide()
    token_ids = [*json.dumps(value, ensure_ascii=False).encode(), 256][:cut]
    for token_id in token_ids:
        guide.advance(token_id)
    kept = [0.1 if token_id in list(doubted) else 0.9 for token_id in token_ids]
    return fg.Result(guide, [Observation(each, ord('"')) for each in kept])


def test_a_result_describes_its_fields():
    result = result_of({"level": "hé", "tags": [1, "x"]}, doubted=b"xv")
    assert {pointer: (field.text, field.kept) for pointer, field in result.fields.items()} == {
        "/level": ('"hé"', 0.9),
        "/tags": ('[1, "x"]', 0.1),
        "/tags/0": ("1", 0.9),
        "/tags/1": ('"x"', 0.1),
    }
    assert result.flagged == ("/tags/1",)
    assert "".join(token.text for token in result.tokens) == result.text


def test_a_field_keeps_its_lowest_and_names_the_first_wish_that_was_refused():
    guide = fg.compile(fg.Regex("abc"), BYTES).guide()
    for token_id in [*b"abc", 256]:
        guide.advance(token_id)
    seen = [*map(Observation, (0.6, 0.4, 0.1, 1.0), b"xyz!")]
    field = fg.Result(guide, seen).fields[""]
    assert (field.kept, field.flagged, field.wanted) == (0.1, True, "y")
    field = fg.Result(guide, seen, threshold=0.05).fields[""]
    assert (field.kept, field.flagged, field.wanted) == (0.1, False, None)


def test_a_text_that_fits_is_still_cut_off_without_eos():
    result = result_of({"level": 1}, cut=-1)
    assert (result.status, result.error.partial_text) == ("truncated", '{"level": 1}')


def test_deferred_keywords_are_checked():
    schema = {"uniqueItems": True, "prefixItems": [{}, {"const": "a"}], "minItems": 2}
    guide = fg.compile(fg.JsonSchema(schema, defer=True), BYTES).guide()
    for token_id in [*b'["a","a"]', 256]:
        guide.advance(token_id)
    result = fg.Result(guide)
    assert result.status == "invalid"
    with pytest.raises(fg.ValidationError, match="uniqueItems"):
        result.raise_for_status()


def test_the_value_after_reasoning_is_the_answer():
    vocabulary = fg.Vocabulary([*BYTES.tokens, None], [256], special_tokens={"</think>": 257})
    guide = fg.compile(fg.Reasoning(fg.JsonSchema({"type": "integer"})), vocabulary).guide()
    for token_id in [*b"<think>1+1", 257, *b"2", 256]:
        guide.advance(token_id)
    assert (fg.Result(guide).text, fg.Result(guide).value) == ("<think>1+1</think>2", 2)


def test_a_log_without_values_holds_nothing_that_the_model_wrote(tmp_path):
    value = {"level": "secret1", "secret2": {"secret3": 777}}
    log = fg.ResultLog(tmp_path / "log", values=False)
    log.write([result_of(value, doubted=b"1"), None, result_of(value, cut=-4)])
    text = (tmp_path / "log").read_text()
    assert "secret" not in text
    assert '"tokens"' not in text
    whole, cut = map(json.loads, text.splitlines())
    assert [entry["path"] for entry in whole["fields"]] == ["/level", "/*/*"]
    assert cut["stopped_in"] == "/*/*"
    with pytest.raises(fg.UsageError, match="Cannot write the log"):
        fg.ResultLog(tmp_path / "absent" / "log")


def test_new_files_that_hold_outputs_are_private(tmp_path):
    path, page, before = tmp_path / "log", tmp_path / "page", os.umask(0)
    try:
        log = fg.ResultLog(path)
        modes = [path.stat().st_mode]
        path.unlink()  # As when logs are rotated.
        log.write(result_of({"level": 1}))
        assert CliRunner().invoke(app, ["report", str(path), "--html", str(page)]).exit_code == 0
    finally:
        os.umask(before)
    modes += [path.stat().st_mode, page.stat().st_mode]
    path.chmod(0o640)
    fg.ResultLog(path).write(result_of({"level": 1}))
    assert [mode & 0o777 for mode in (*modes, path.stat().st_mode)] == [0o600] * 3 + [0o640]


@pytest.fixture
def log_path(tmp_path):
    path = tmp_path / "log.jsonl"
    log = fg.ResultLog(path)
    log.write(result_of({"level": "Unknown", "tags": ["x", MARKUP + "\u202e"]}, doubted=b"x"))
    good = path.read_text()
    with path.open("ab") as file:
        file.write(b"\xff\n[]\n\n" + good.replace("0.9", '"x"').encode() + good[:50].encode())
    log.write([result_of({"level": "high"}), result_of({"level": None})])
    log.write(result_of({"level": "high"}, cut=13))
    return path


def test_the_table(log_path):
    run = CliRunner().invoke(app, ["report", str(log_path)])
    assert run.exit_code == 0, run.output
    rows = [" ".join(line.split()) for line in run.output.splitlines()]
    assert "Outputs: 4. Cut off: 25%. Invalid: 0%. Shaped by a budget: 0%." in rows
    assert "/level 3 25% 67% 0.90 0.90 0% 0%" in rows
    assert "/tags/* 2 0% 0% 0.10 0.10 100% 0%" in rows
    assert "Damaged lines, skipped: 4." in rows
    assert "Never unknown" not in run.output
    fg.ResultLog(log_path).write([result_of({"tags": ["x"]})] * 18)
    assert "Never unknown" in CliRunner().invoke(app, ["report", str(log_path)]).output


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_log_that_windows_saved_again(log_path, encoding):
    expected = CliRunner().invoke(app, ["report", str(log_path)]).output
    log_path.write_text(log_path.read_text(errors="replace"), encoding, newline="\r\n")
    assert CliRunner().invoke(app, ["report", str(log_path)]).output == expected


def test_markup_stays_text_on_the_page(log_path, tmp_path):
    page = tmp_path / "page.html"
    assert CliRunner().invoke(app, ["report", str(log_path), "--html", str(page)]).exit_code == 0
    tags, attributes, text = set(), set(), []

    class Reader(html.parser.HTMLParser):
        def handle_starttag(self, tag, attrs):
            tags.add(tag)
            attributes.update(name for name, _ in attrs)

        def handle_data(self, data):
            text.append(data)

    Reader().feed(page.read_text())
    assert MARKUP + r"\u202e" in "".join(text)
    assert "<b>Ticket" in "".join(text)
    assert not tags & {"script", "img", "b", "link"}
    assert attributes <= {"class", "title", "lang", "charset", "name", "content", "http-equiv"}


def test_bad_uses_of_report(log_path, tmp_path):
    (tmp_path / "other").write_text('{"a": 1}\n')
    for arguments, message in [
        ([tmp_path / "absent"], "No such file"),
        ([tmp_path / "other"], "no result"),
        ([log_path, "--html", log_path], "would overwrite"),
    ]:
        run = CliRunner().invoke(app, ["report", *map(str, arguments)])
        assert run.exit_code
        assert message in run.output
