"""Cuts what the model would have written out of each rendered chat, and finds its thought."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from fsm_guide.templates.probes import ANSWER, CALLS, NAMES, QUESTION, SEQUEL, THOUGHT, Render
from fsm_guide.templates.texts import MARKER, between, common_end, common_start, units

_LONGEST = 2**13  # Characters after the question. No real template comes near it.
_CLOSING_TAG = re.compile(r"</[\w:]{0,20}think[\w:]{0,20}>|\[/THINK\]")
_OPENING_TAG = re.compile(r"<[\w:]{0,20}think[\w:]{0,20}>(?=\s*$)")
_OPENING_WORD = re.compile(rf"(?:{MARKER.pattern})think\w*(?:{MARKER.pattern})$")


class Thought(NamedTuple):
    begin: str
    end: str


_CHANNEL = Thought("<|channel>thought", "<channel|>")  # Gemma's, which has no closing tag.


class Turn(NamedTuple):
    text: str
    extra: str  # Markers after it that may be the model's to write, or may be its EOS.
    stop: str  # The EOS after those.

    @property
    def spellings(self) -> list[str]:
        whole = self.text + self.extra
        return list(dict.fromkeys((self.text, whole, whole + self.stop)))


class Turns:
    """A turn runs from the end of the prompt, or of an empty thought, to the model's EOS."""

    def __init__(self, renders: Mapping[str, Render], source: str) -> None:
        texts = {probe: each.text.partition(QUESTION)[2] for probe, each in renders.items()}
        self._texts = {probe: text * (len(text) <= _LONGEST) for probe, text in texts.items()}
        self.thought = self._find_thought(source)
        self._prompt = self._texts["prompt"]
        self.after_thought = (
            between(self._texts["thought"], THOUGHT, ANSWER) or ""
        )  # Up to the answer.
        self.is_opened = bool(self.thought and self._prompt.rstrip().endswith(self.thought.begin))
        if self.thought:
            begin, end = map(re.escape, self.thought)
            # Where an answer has an opening, a thought may end as any message does.
            alone = "(?!)" if self._thought_end_before_opening() else end
            self._prompt = re.sub(rf"({begin}(\s*{end})?|{alone})\s*$", "", self._prompt)
        ending = self._written("answer").partition(ANSWER)[2]
        next_turn = between(self._texts["history"], ANSWER, SEQUEL) or ""
        self._stop = [
            *(MARKER.findall(ending) or ending.split())[-1:],
            *MARKER.findall(next_turn),
            "",
        ][0]
        # Some templates end every chat with a message of their own.
        self._trailer = ending.partition(self._stop)[2].strip() if self._stop else ""
        # In a turn that has been cut off at its stop, this is what calls and answers both end in.
        self._shared = common_end(*(self._cut(probe)[0] for probe in ("answer", "string")))

    def get(self, probe: str) -> Turn | None:
        """Return None if the template fails on a probe, or leaves out what it is about."""
        text, stop = self._cut(probe)
        if (NAMES[0] if probe in CALLS else ANSWER) not in text:
            return None
        extra = self._shared if MARKER.search(self._shared) and text.endswith(self._shared) else ""
        last = units(text.rstrip())[-1]
        if self._stop and not (extra or stop) and MARKER.fullmatch(last) and "/" not in last:
            text, extra = text.rstrip(), last  # Calls may have an EOS of their own.
        return Turn(text.removesuffix(extra), extra, stop)

    @property
    def labelled(self) -> str:
        """The answer, if it starts with a plain label that text before a call does not have."""
        answer, content = self.get("answer"), self.get("content")
        if not answer or not content or MARKER.search(answer.text):
            return ""
        return answer.text.strip() if content.text.lstrip().startswith(ANSWER) else ""

    def _cut(self, probe: str) -> tuple[str, str]:
        text = self._written(probe)
        text = text.rstrip().removesuffix(self._trailer) if self._trailer else text
        start = max(text.find(NAMES[0]), text.find(ANSWER), 0)
        at = text.find(self._stop, start) if self._stop else -1
        return (text[:at], self._stop) if at >= 0 else (text, "")

    def _written(self, probe: str) -> str:
        """Return the text after the prompt, less the next prompt if the template always adds it."""
        text, prompt = self._texts[probe], self._prompt.rstrip()
        start = len(common_start(prompt, text))
        if start < len(prompt):  # Then the end of the prompt may still show where the turn starts.
            parts = units(prompt)[-30:]
            ends = ["".join(parts[n:]) for n in range(len(parts) - 2)]
            reindented = r"\s*".join(re.escape(each) for each in parts if each.strip())
            found = (re.search(each, text) for each in (*map(re.escape, ends), f"^ *{reindented}"))
            start = next((each.end() for each in found if each), start)
        text = text[start:].removeprefix(self._prompt[len(prompt) :])
        if self.thought and THOUGHT not in text:
            begin, end = map(re.escape, self.thought)
            alone = begin if self.is_opened else "(?!)"
            text = re.sub(rf"^\s*(({begin}\s*)?{end}|{alone})\s*", "", text)
        again = units(common_end(text.rstrip(), prompt).lstrip())
        return text.rstrip().removesuffix("".join(again[1:])) if again[1:] else text

    def _thought_end_before_opening(self) -> str:
        """Return the end of a thought, if the answer after it has an opening of its own."""
        texts = self._texts
        end = between(texts["thought"], THOUGHT, ANSWER) or ""
        opening = texts["answer"].removeprefix(texts["prompt"]).partition(ANSWER)[0]
        return (
            end.removesuffix(opening).strip() if opening.strip() and end.endswith(opening) else ""
        )

    def _find_thought(self, source: str) -> Thought | None:
        texts = self._texts
        text, end = texts["thought"], between(texts["thought"], THOUGHT, ANSWER)
        before_call = between(texts["thought and call"], THOUGHT, NAMES[0])
        if end:
            shared = common_start(end.strip(), (before_call or "").strip())
            end = self._thought_end_before_opening() or shared or end
        elif before_call and (marker := MARKER.match(before_call.lstrip())):
            text, end = texts["thought and call"], marker[0]
        if not (end := (end or "").strip()):  # Some templates only ever take a thought out.
            if found := _CLOSING_TAG.search(texts["prompt"] + texts["answer"] + source):
                return Thought(found[0].replace("/", ""), found[0])
            if found := _OPENING_TAG.search(texts["prompt"]):
                return Thought(found[0], found[0].replace("<", "</"))
            return _CHANNEL if _CHANNEL.end in source else None
        before = text.partition(THOUGHT)[0].rstrip()
        if "/" in end and before.endswith(opening := end.replace("/", "", 1)):
            return Thought(opening, end)
        others = (texts[probe] for probe in ("prompt", "string", "answer", "history"))
        begins = [before[len(common_start(before, each)) :].strip() for each in others if each]
        if texts["prompt"].startswith(before):  # Then only the prompt may hold the marker.
            begins.insert(0, texts["prompt"].removeprefix(before).strip())
        lasts = [*_OPENING_WORD.findall(before), before.rpartition("\n")[2]]
        begin = next(filter(None, [*begins, *lasts]), "")
        return Thought(begin, end) if begin and end not in begin else None
