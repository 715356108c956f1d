"""Check `ToolFormat.detect` on a folder of chat templates. Exits with 1 if a format is wrong.

The oracle shares nothing with `detect`: it has its own tools and values, renders them with
transformers, and finds a turn's bounds in its own way. A format is right if each turn is taken,
with markers as text and as special tokens, and parses back, and each wrong call is blocked.
"""

import argparse
import collections
import functools
import hashlib
import json
import os
import re
import warnings
from pathlib import Path
from typing import Any

import jinja2.sandbox
from transformers.utils import chat_template_utils

import fsm_guide as fg
from benchmarks.options import run_command, show
from benchmarks.report.markdown import table
from fsm_guide.chat.tool_formats import format_data

Data = dict[str, Any]
Calls = list[tuple[str, Data]]


def _object(required: str = "", **properties: Data) -> Data:
    described = {key: each | {"description": key} for key, each in properties.items()}
    return {"type": "object", "properties": described, "required": required.split()}


_TEXT, _COUNT = {"type": "string"}, {"type": "integer"}
_LEG = _object(direct={"type": "boolean"}, to=_TEXT)
_PARAMETERS = {
    "book_trip": _object(
        "city",
        city=_TEXT,
        fare=_TEXT | {"enum": ["saver", "flex"]},
        nights=_COUNT | {"maximum": 30},
        price={"type": "number"},
        pets={"type": "boolean"},
        voucher={"type": ["integer", "null"]},
        rooms={"type": "array", "items": _COUNT},
        guests={"type": "array", "items": _TEXT},
        legs={"type": "array", "items": _LEG},
        labels={"type": "object", "additionalProperties": _TEXT},
    ),
    "write-memo": _object("body", body=_TEXT),
    "ping": _object(),
}
_RIGA, _MEMO = ("book_trip", {"city": "Riga"}), ("write-memo", {"body": "soon"})


def _trip(**arguments: object) -> Calls:
    return [("book_trip", {"city": "Riga", **arguments})]


_GOOD: dict[str, Calls] = {
    "one": [_RIGA],
    "no arguments": [("ping", {})],
    "two": [_RIGA, _MEMO],
    "four": [_MEMO, ("ping", {}), _RIGA, _MEMO],
    "scalars": _trip(fare="flex", nights=12, price=1e-07, pets=False),
    "null": _trip(voucher=None),
    "lists": _trip(rooms=[3, -4], guests=["Zoë", "a, b"]),
    "empty list": _trip(rooms=[]),
    "objects": _trip(legs=[{"direct": True, "to": "Baku"}, {"to": "7"}]),
    "map": _trip(labels={"Content-Type": "x", "größe": "2024"}),
    **{
        f"text {body!r}": [("write-memo", {"body": body})]
        for body in ("", "404", "東京 🙂", "def f():\n    pass", "<i>x & y</i>", 'he\'s "in" C:\\t')
    },
}
_BAD: dict[str, Calls] = {
    "too many": _trip(nights=31),
    "not listed": _trip(fare="first"),
    "not declared": _trip(town="Riga"),
    "missing": [("book_trip", {"nights": 2})],
    "wrong item": _trip(rooms=["x"]),
    "wrong in the second": [_MEMO, *_trip(nights=31)],
}
_QUESTION, _IDEA, _REPLY = "Where to?", "Let me see", "Nowhere"
_TOKEN = re.compile(
    r"<[^<>\s\"]*[|｜][^<>\s\"]*>|<\|\"\|>|\[[A-Z_]{4,}\]"
)  # As tokenizers have them.
_LAST = re.compile(r"(?:<[^<>\n]+>|\[e~\[)\s*$")
_EMPTY_THOUGHT = re.compile(
    r"(?i)^\s*(?:(?:<[^<>/]*think[^<>]*>|<\|channel>thought)\s*)?"
    r"(?:(?:</[^<>]*think[^<>]*>|<\|end_thinking\|>|<channel\|>)\s*)?"
)


def _tools(parameters: Data) -> list[Data]:
    functions = ({"name": n, "description": n, "parameters": p} for n, p in parameters.items())
    return [{"type": "function", "function": each} for each in functions]


TOOLS = _tools(_PARAMETERS)


class _Oracle:
    """Renders turns in the first way that the template shows a call in."""

    def __init__(self, source: str) -> None:
        self._template = chat_template_utils._compile_jinja_template(source)
        ways = [(t, c, i) for i in (False, True) for c in ("", None) for t in (False, True)]
        self.shows_calls = False
        for self._way in ways:
            text = self._chat([self._calling([_RIGA])]).partition(_QUESTION)[2]
            # A template that escapes JSON text again, or prints a dict, wants the other one.
            if re.search("(?s)book_trip.*Riga", text) and not re.search(r"""\\"|{'city""", text):
                self.shows_calls = True
                break

    def _chat(self, messages: list[Data], is_prompt: bool = False) -> str:
        for tools in (TOOLS, _tools({"ping": _object()})):
            for more in ({}, {"reasoning_content": ""}):
                chat = [{"role": "user", "content": _QUESTION}, *(m | more for m in messages)]
                try:
                    text: str = self._template.render(
                        messages=chat,
                        tools=json.loads(json.dumps(tools)),
                        add_generation_prompt=is_prompt,
                        bos_token="<s>",
                        eos_token="</s>",
                    )
                except Exception:  # A template may fail in any way.
                    continue
                return text
        return ""

    def _calling(self, calls: Calls) -> Data:
        as_text, content, names_in_ids = self._way
        listed = [
            {
                "id": f"functions.{name}:{n}" if names_in_ids else f"c4ll{n}zzzz",
                "type": "function",
                "function": {"name": name, "arguments": dumps(values) if as_text else {**values}},
            }
            for n, (name, values) in enumerate(calls)
        ]
        return {"role": "assistant", "content": content, "tool_calls": listed}

    def turn(self, calls: Calls) -> list[str]:
        """Return the texts that the turn may be: it is not known which last markers are EOS."""
        prompt = self._chat([], True).partition(_QUESTION)[2]
        text = self._chat([self._calling(calls)]).partition(_QUESTION)[2]
        notice = self._chat([]).partition(_QUESTION)[2].partition(">")[2]
        if len(notice) > 200:  # A message that the template adds to every chat.
            prompt, text = prompt.replace(notice, ""), text.replace(notice, "")
        header = prompt[: len(os.path.commonprefix([prompt, text]))]  # noqa: RUF071
        if header != prompt and (same := re.match(r"\s*".join(["", *_words(prompt), ""]), text)):
            prompt = header = same[0]  # Only the indentation differs.
        elif header != prompt:
            header = re.sub(r"<[^<>]*$", "", header)
        header = re.sub(r"(?:\s*(?:<[^<>/]*think[^<>]*>|<\|channel>thought))\s*$", "", header)
        text = text.removeprefix(header)
        if (last := prompt.strip().rpartition("\n")[2]) and header != prompt and len(last) > 20:
            text = text.partition(last)[2] or text
        reply = self._chat([{"role": "assistant", "content": _REPLY, "reasoning_content": _IDEA}])
        if (
            _IDEA in reply
            and prompt.rstrip() == reply.partition(_QUESTION)[2].partition(_IDEA)[0].rstrip()
        ):
            text = text.removeprefix(reply.partition(_IDEA)[2].partition(_REPLY)[0].strip())
        rest = _EMPTY_THOUGHT.sub("", text, count=1)
        texts = [rest if rest != text.lstrip() else text]
        while len(texts) < 7 and (shorter := _LAST.sub("", re.sub(r"assistant$", "", texts[-1]))):
            texts.append(shorter)
        stop = _LAST.search(self._chat([{"role": "assistant", "content": _REPLY}]))
        after_first = text.partition(calls[0][0])[2]
        goes_on = stop and calls[-1][0] in after_first.partition(stop[0].strip())[2]
        return texts if after_first and not goes_on else []  # No model writes on after its EOS.


def _words(text: str) -> list[str]:
    return [re.escape(each) for each in text.split()]


def dumps(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


@functools.cache
def _vocabulary(names: tuple[str, ...]) -> fg.Vocabulary:
    tokens = [*(bytes([byte]) for byte in range(256)), None, *(None for _ in names)]
    return fg.Vocabulary(tokens, [256], special_tokens={n: i for i, n in enumerate(names, 257)})


def _takes(index: fg.Index, text: str) -> bool:
    special = index.vocabulary.special_tokens
    pieces = re.split(f"({'|'.join(map(re.escape, special)) or '(?!)'})", text)
    ids = [t for i, p in enumerate(pieces) for t in ([special[p]] if i % 2 else p.encode())]
    return index.guide().validate_tokens([*ids, 256]) == len(ids) + 1


def _reads(tools: fg.ToolCalls, text: str, calls: Calls) -> bool:
    try:
        message = tools.parse(text)
    except fg.ValidationError:
        return False
    found = [
        (call["function"]["name"], json.loads(call["function"]["arguments"]))
        for call in message.get("tool_calls", [])
    ]
    # Some templates show only the first call, and some drop nulls.
    meant = [
        (name, {key: each for key, each in values.items() if each is not None or key in text})
        for name, values in (calls if all(name in text for name, _ in calls) else calls[:1])
    ]
    return not message["content"] and json.dumps(found, sort_keys=True) == json.dumps(
        meant, sort_keys=True
    )


def _is_unescaped(text: str) -> bool:
    """No reader can take a string that holds its own quote."""
    return bool(re.search(r"""=(["'])he's "in" """, text))


def _faults(oracle: _Oracle, form: fg.ToolFormat) -> list[str]:
    good = {case: oracle.turn(calls) for case, calls in _GOOD.items()}
    names = tuple(
        sorted({name for texts in good.values() for t in texts for name in _TOKEN.findall(t)})
    )
    indexes = [
        fg.compile(fg.ToolCalls(TOOLS, format=form, tool_choice=choice), _vocabulary(n), cache=None)
        for choice in ("auto", "required")
        for n in ((), names)
    ]
    faults = [
        f"{case}: {texts[0]!r}"
        for case, texts in good.items()
        if texts
        and not _is_unescaped(texts[0])
        and not any(
            _reads(fg.ToolCalls(TOOLS, format=form), text, _GOOD[case])
            and all(_takes(i, text) for i in indexes)
            for text in texts
        )
    ]
    for case, calls in _BAD.items():
        texts = [text for text in oracle.turn(calls) if calls[-1][0] in text]
        faults += [
            f"{case} gets through: {t!r}" for t in texts if any(_takes(i, t) for i in indexes)
        ][:1]
    return faults


def verdict(source: str) -> tuple[str, list[str]]:
    """Return "no calls", "named", "derived", "refused" or "wrong", and the reasons."""
    try:
        oracle = _Oracle(source)
    except jinja2.TemplateError:
        return "no calls", []
    if not oracle.shows_calls:
        return "no calls", []
    try:
        form = fg.ToolFormat.detect(source)
    except (fg.UsageError, fg.LimitError) as error:
        return "refused", [str(error)]
    faults = _faults(oracle, form)
    return "wrong" if faults else "named" if isinstance(
        format_data(form), str
    ) else "derived", faults


def is_held_back(path: Path) -> bool:
    """A third of the templates, by the name that their source gives them."""
    return int(hashlib.sha256(path.name.rpartition("--")[2].encode()).hexdigest(), 16) % 3 == 0


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.checks.templates", description=__doc__)
    parser.add_argument(
        "folder", type=Path, help="holds *.jinja files that you trust, at any depth"
    )
    parser.add_argument("--verbose", action="store_true", help="say how each template fared")
    options = parser.parse_args(arguments)
    # Some templates change a list, which transformers' own sandbox forbids.
    chat_template_utils.ImmutableSandboxedEnvironment = jinja2.sandbox.SandboxedEnvironment
    warnings.simplefilter("ignore", fg.FsmGuideWarning)
    counts = {part: collections.Counter[str]() for part in (False, True)}
    for path in sorted(options.folder.rglob("*.jinja")):
        kind, reasons = verdict(path.read_text("utf-8"))
        counts[is_held_back(path)][kind] += 1
        if kind == "wrong" or (options.verbose and kind != "no calls"):
            show(f"{path.name}: {kind}" + "".join(f"\n    {each:.400}" for each in reasons[:2]))
    kinds = ["no calls", "named", "derived", "refused", "wrong"]
    rows = [
        (part, *(n[kind] for kind in kinds), f"{n['derived']} of {sum(n[k] for k in kinds[2:])}")
        for part, n in (("two thirds", counts[False]), ("held back", counts[True]))
    ]
    show(table(["templates", *kinds, "right, of those with no named format"], rows))
    return int(any(n["wrong"] for n in counts.values()))


if __name__ == "__main__":
    run_command(main)
