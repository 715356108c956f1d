"""String formats, against jsonschema's checkers and the JSON Schema Test Suite."""

import datetime
import json
import random
import tarfile
from pathlib import Path

import pytest
import regress
from char_walks import random_texts

from benchmarks.checks.oracle import FORMAT_CHECKER
from fsm_guide.errors import UsageError
from fsm_guide.regex.formats import FORMATS, format_language, format_superset

SUITE = Path(__file__).parents[3] / "shared/data/json-schema-test-suite.tar.xz"

# A format's valid strings, then its invalid ones.
EXAMPLES = {
    "date": (["2024-02-29", "0001-01-01"], ["2023-02-29", "2024-04-31", "2024-1-01"]),
    "time": (["23:59:59Z", "08:30:06.28+01:30"], ["24:00:00Z", "12:00:00", "12:00:00+24:00"]),
    "date-time": (["1999-12-31T23:59:59.5-08:00"], ["1900-02-29T00:00:00Z", "2020-01-01"]),
    "duration": (["P1Y2M3DT4H5M6S", "PT36H", "P2W"], ["P", "PT", "P1D2H", "P1Y2W"]),
    "email": (["a.b+c@example.org", '"a b"@x.io'], ["a", "a..b@x.io", ".a@x.io", "a@-x.io"]),
    "idn-email": (["a@example.org"], ["example.org"]),
    "hostname": (["a-1.example", "a" * 63], ["-a", "a_b", "a" * 64, "a." * 127 + "a", "xn--X"]),
    "idn-hostname": (["a-1.example"], ["ab--c", ""]),
    "ipv4": (["0.0.0.0", "255.10.9.100"], ["256.0.0.1", "01.2.3.4", "1.2.3"]),
    "ipv6": (["::", "1:2:3:4:5:6:7:8", "::ffff:1.2.3.4"], ["1::2::3", "12345::", "::1%eth0"]),
    "uuid": (["0a1B2c3d-0000-4000-8000-00000000abcd"], ["0a1b2c3d00004000800000000000abcd"]),
    "uri": (["https://u@[::1]:80/a%20b?c#d", "urn:a:b"], ["/a", "a:b c", "a:%2", "a:é"]),
    "uri-reference": (["", "../a?b", "//host", "#a"], ["\\a", "#a#b", "1:a"]),
    "iri": (["https://é.example/ü"], ["/ü", "a:b c"]),
    "iri-reference": (["/ü#é"], ["\\ü"]),
    "uri-template": (["/a/{b}{?c,d*}{e:3}"], ["/a/{b", "{}"]),
    "json-pointer": (["", "/", "/a~0b/~1"], ["a", "/~", "/~2"]),
    "relative-json-pointer": (["0", "1/a", "2#"], ["/a", "01", "-1", "0##"]),
    "regex": (["^[a-z]+(?:-[0-9]{2,4})*$", r"\d+\.\w"], ["(", "[b-a]", "a{3,2}", "*", "a**"]),
}


def accepts(name, text):
    language, max_length = format_language(name)
    return language.accepts(text) and (max_length is None or len(text) <= max_length)


@pytest.mark.parametrize("name", sorted(FORMATS))
def test_examples(name):
    valid, invalid = EXAMPLES[name]
    assert [text for text in valid + invalid if accepts(name, text)] == valid
    if not name.endswith("pointer"):  # Whose keys may hold any character.
        assert not any(accepts(name, text + "\n") for text in valid)


@pytest.mark.parametrize("name", sorted(FORMATS))
def test_whatever_is_accepted_passes_the_checker(name):
    assert name in FORMAT_CHECKER.checkers
    texts = random_texts(format_language(name)[0], random.Random(name), 200, patience=40)
    texts = [text for text in texts if accepts(name, text)]
    assert len(texts) > 100
    assert not [text for text in texts if not FORMAT_CHECKER.conforms(text, name)]
    assert all(map(format_superset(name).accepts, texts))


@pytest.mark.parametrize("name", sorted(FORMATS))
def test_whatever_the_superset_rejects_fails_the_checker(name):
    rng = random.Random(name)
    for _ in range(400):
        chars = list(rng.choice(EXAMPLES[name][0]))
        at = rng.randrange(len(chars) + 1)
        chars[at : at + rng.randrange(3)] = rng.choice(["", *"09aZT -+.,:/@#{}()*~_\n\\é٣"])
        text = "".join(chars)
        assert format_superset(name).accepts(text) or not FORMAT_CHECKER.conforms(text, name), text


def test_regexes_are_ecma_too():
    for text in random_texts(format_language("regex")[0], random.Random(0), 300, patience=25):
        assert regress.Regex(text, "u")


def test_dates_follow_the_calendar():
    days = [(year, 2, 29) for year in range(0, 10_000, 2)]
    days += [(2023, month, day) for month in range(14) for day in range(33)]
    for year, month, day in days:
        try:
            real = bool(datetime.date(year, month, day))
        except ValueError:
            real = False
        assert accepts("date", f"{year:04}-{month:02}-{day:02}") == real


@pytest.mark.skipif(not SUITE.exists(), reason="the JSON Schema Test Suite is not at hand")
def test_the_suite():
    with tarfile.open(SUITE) as archive:
        cases = [
            (Path(member.name).stem, test["data"], test["valid"])
            for member in archive
            if "/optional/format/" in member.name and Path(member.name).stem in FORMATS
            for group in json.load(archive.extractfile(member))
            for test in group["tests"]
            if isinstance(test["data"], str)
        ]
    assert not [case for case in cases if not case[2] and accepts(*case[:2])]
    valid = [(name, text) for name, text, is_valid in cases if is_valid]
    assert all(format_superset(name).accepts(text) for name, text in valid)
    plain = [(name, text) for name, text in valid if "idn" not in name and "xn--" not in text]
    assert sum(accepts(*case) for case in plain) > 0.9 * len(plain) > 0


def test_an_unknown_name_lists_the_known():
    with pytest.raises(UsageError, match="'colour' is no known format.*date-time"):
        format_language("colour")
