"""Guesses formats of tool calls from a template's turns. None counts until it has been proved."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import replace

from fsm_guide.chat.framing import MOST_BLANKS, Framing, example, pieces
from fsm_guide.chat.styles.descriptions import GAP, Style
from fsm_guide.chat.tool_formats import FORMATS, ToolFormat
from fsm_guide.errors import UsageError
from fsm_guide.templates.arguments import styles
from fsm_guide.templates.probes import ANSWER, IDS, NAMES, THOUGHT
from fsm_guide.templates.texts import MARKER, between, common_end, common_start, units
from fsm_guide.templates.turns import Turn, Turns

# The template's own indentation in the middle of a line, which a model may leave out.
_LEAK = re.compile(r"(?<![\n ]) {3,32}(?! )")
_NUMBER = re.compile(r"(?<![A-Za-z0-9])[0-3](?![A-Za-z0-9])")


def guesses(turns: Turns) -> Iterator[ToolFormat]:
    """Yield the named formats, which know their models' habits, and then derived ones."""
    yield from (FORMATS["json"], *FORMATS.values())  # "llama3" takes the calls of "json" too.
    turn = turns.get("three") or turns.get("two") or turns.get("string")
    for arguments, style in styles(turns) if turn else ():
        with contextlib.suppress(UsageError):
            if turn and (form := _derived(turns, turn, arguments, style)):
                yield form
                # A call without arguments may have other blanks.
                start, _, tail = form.call.partition("$arguments")
                yield replace(form, call=f"{start}$arguments$space$space{tail.lstrip()}")


def spelt_out_in(prompt: str) -> ToolFormat | None:
    """Return the named format of which a prompt shows the longest example."""
    found = []
    for form in FORMATS.values():
        framing = Framing(form)
        layout = framing.style and framing.style.arguments
        lead = layout.opening + layout.member.partition("$key")[0] if layout else ""
        for group in framing.groups:
            for head, rest in framing.heads.items():
                text = example(
                    f"{group.opening}{head}$name{rest.middles[0]}".replace("$index", "$name")
                )
                start = map(re.escape, (text + lead.replace(GAP, "")).split("$name"))
                pattern = r"[\w<> -]{1,40}".join(start).replace('"', '"?')
                if re.search(pattern + r"\w+=" * (form.style == "python"), prompt):
                    found.append((len(text + lead), form))
    return max(found, key=lambda each: each[0])[1] if found else None


def _derived(turns: Turns, turn: Turn, arguments: str, style: Style | str) -> ToolFormat | None:
    """What stands before the first name, and also between two calls, is the head of a call."""
    text = turn.text
    for call_id in IDS:
        text = text.replace(call_id, "$word")
    parts = text.split(arguments)
    if not 1 < len(parts) <= len(NAMES) + 1 or not all(map(str.count, parts[:-1], NAMES)):
        return None
    befores, middles = [], []
    for part, name in zip(parts[:-1], NAMES, strict=False):
        before, _, middle = part.partition(name)
        befores.append(_without_names(before))
        middles.append(_without_names(middle))
    texts = [befores[0], middles[0], befores[-1] * (len(parts) > 2), _without_names(parts[-1])]
    if len({*middles}) > 1 or len({*befores[1:]}) > 1:
        texts = [_NUMBER.sub("$index", each) for each in texts]
    is_bare = bool(re.fullmatch(r'[\s\[{]+"[\w\s":,$]*', texts[0]))  # JSON, with no marker.
    if style == "json" and (is_bare or "\n " in texts[0].lstrip()):
        prose = re.split(r"[\[{]", MARKER.sub(lambda m: "_" * len(m[0]), texts[0]))[0]
        texts = [texts[0][: len(prose)] + _spaced(texts[0][len(prose) :]), *map(_spaced, texts[1:])]
    start, middle, joint, end = texts
    messages, start = _messages(turns, start)
    blanks = "" if messages else start.removesuffix(start.lstrip())
    start = start.removeprefix(blanks)
    head = common_end(start, joint) if len(parts) > 2 else start
    tail = common_start(end, joint.removesuffix(head)) if len(parts) > 2 else end.rstrip()
    opening, closing = start.removesuffix(head), end.removeprefix(tail)
    calls = "$calls" if len(parts) > 2 else "$call"
    closings = [closing.rstrip(), (closing + turn.extra).rstrip()]
    if (alone := turns.get("string")) and alone.text + alone.extra == example(
        f"{blanks}{start}$name{middle}{arguments}{tail}", NAMES[0]
    ):
        closings.append("")  # Some templates close a group only after its second call.
    leads = ("", blanks * (len(blanks) > MOST_BLANKS))
    groups = (
        lead + opening + calls + _LEAK.sub("$indent", each) for lead in leads for each in closings
    )
    # A further call must not pass for free text, even where the group may have ended.
    triggers = (_trigger(turn, start, middle, is_bare), *_markers(head)[: bool(opening)])
    return ToolFormat(
        f"{head}$name{middle}$arguments{_LEAK.sub('$indent', tail)}",
        tuple(
            dict.fromkeys(
                _markers("\n".join((*messages, start + middle))) if messages else triggers
            )
        ),
        tuple(dict.fromkeys(groups)),
        _LEAK.sub("$indent", joint.removesuffix(head).removeprefix(tail)),
        style,
        messages=messages,
    )


def _without_names(text: str) -> str:
    return re.sub("|".join(NAMES), "$name", text)


def _spaced(text: str) -> str:
    """Allow any of JSON's layouts between the brackets, commas and colons of a text."""
    found = "".join(
        f"{unit}\0" if unit in ("[", "{", ",", ":") else f"\0{unit}" if unit in ("]", "}") else unit
        for unit in units(text)
    )
    return re.sub(r"\s*\0[\s\0]*", "$space", found)


def _trigger(turn: Turn, start: str, middle: str, is_bare: bool) -> str:
    """Return the first marker, or else enough of a call that prose is unlikely to hold it."""
    marker = MARKER.match(start)
    if marker and marker[0] != turn.stop:
        return marker[0]
    if not is_bare and len(pieces(start)[0]) > 3:
        return pieces(start)[0].rstrip()
    has_key = is_bare and re.search(r'"\w+"', middle)
    return start + ("$string" if has_key else "$name") + middle.removesuffix("$space").rstrip()


def _messages(turns: Turns, start: str) -> tuple[tuple[str, ...], str]:
    """Return the messages, if an answer has markers; and `start` less an empty one of them."""
    if not (answer := turns.get("answer")) or answer.text.strip() in (ANSWER, turns.labelled):
        return (), start
    opening, _, closing = answer.text.partition(ANSWER)
    messages = [f"{opening}$answer{closing}", f"{opening}$answer{closing}{answer.extra}"]
    end = ""  # Of a thought.
    if (thought := turns.get("thought")) and (end := between(thought.text, THOUGHT, ANSWER) or ""):
        end = end.removesuffix(opening)
        messages += [f"{thought.text.partition(THOUGHT)[0]}$thought{end}"] * (not turns.is_opened)
    content = turns.get("content")
    if content and NAMES[0] in content.text.partition(ANSWER)[2]:
        opening, _, rest = content.text.partition(ANSWER)
        if end and rest.startswith(end):
            closing = end
        elif start and (at := rest.find(pieces(start)[0])) > 0:
            closing = rest[:at]
        elif start:
            closing = common_start(closing + answer.extra, rest)
        else:
            closing = rest.partition(NAMES[0])[0]
        if closing and f"{opening}$thought{closing}" not in messages:
            messages.append(f"{opening}$content{closing}")
            start = start.removeprefix(opening + closing)
    return tuple(dict.fromkeys(messages)), start


def _markers(text: str) -> list[str]:
    return [each for each in MARKER.findall(text) if "$" not in each]
