"""Takes out of a normal form the strings and the keys that hold certain texts."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from fsm_guide.chat.bounded_text import text_without
from fsm_guide.errors import UnsupportedError
from fsm_guide.limits import Quota
from fsm_guide.regex.algebra import intersect, subtract, with_length
from fsm_guide.regex.analysis import is_extendable, shortest
from fsm_guide.regex.dfa import CharDfa
from fsm_guide.schema.form import ExtraKeys, Node, NumberRule, Property, StringRule


class Exclusions:
    """Forms that pass through the same one go on sharing their rules."""

    def __init__(self, parts: Sequence[str], quota: Quota) -> None:
        self._parts, self._quota = parts, quota
        self.free = text_without(parts, quota)  # What becomes of any string.
        self._copies: dict[object, Any] = {}
        self._pending: list[Node] = []

    def apply(self, root: Node) -> Node:
        if not self._parts:
            return root
        copy: Node = self._copy(root)
        while self._pending:
            self._quota.check_time("Leaving out the excluded texts")
            node = self._pending.pop()
            node.literals = tuple(
                each
                for each in node.literals
                if not isinstance(each, str) or self.free.accepts(each)
            )
            node.strings = tuple(filter(None, map(self._string, node.strings)))
            node.arrays, node.objects = self._copy((node.arrays, node.objects))
            if not (node.literals or node.numbers or node.strings or node.arrays or node.objects):
                raise self._in_the_way("every value of one of its parts")
        return copy

    def _in_the_way(self, what: str) -> UnsupportedError:
        return UnsupportedError(
            f"{what} holds one of {list(self._parts)!r:.200}, which cannot be written here. "
            "Remove it from the schema",
            "",
        )

    def _copy(self, part: Any) -> Any:
        if type(part) is tuple:
            return tuple(map(self._copy, part))
        if not dataclasses.is_dataclass(part) or isinstance(part, type | CharDfa | NumberRule):
            return part
        if part not in self._copies:
            self._copies[part] = self._changed(part)
        return self._copies[part]

    def _changed(self, part: Any) -> Any:
        if isinstance(part, Node):  # Its own parts follow later, since they may lead back to it.
            self._pending.append(copy := dataclasses.replace(part))
            return copy
        fields = {
            each.name: self._copy(getattr(part, each.name)) for each in dataclasses.fields(part)
        }
        if isinstance(part, Property) and not self.free.accepts(part.name):
            if part.value:
                raise self._in_the_way(f"the key {part.name!r:.60}")
        elif isinstance(part, ExtraKeys):
            fields["names"] = self._language(part.names)
            if fields["names"].is_empty:
                raise self._in_the_way("every key of a pattern")
        return dataclasses.replace(part, **fields)

    def _language(self, dfa: CharDfa | None) -> CharDfa:
        if dfa is None:
            return self.free
        if dfa not in self._copies:
            is_clean = subtract(dfa, self.free, self._quota).is_empty
            self._copies[dfa] = dfa if is_clean else intersect(dfa, self.free, self._quota)
        language: CharDfa = self._copies[dfa]
        return language

    def _string(self, rule: StringRule) -> StringRule | None:
        dfa, least = self._language(rule.text), rule.min_length
        if dfa is rule.text:
            return rule
        if least and not is_extendable(dfa):
            dfa, least = with_length(dfa, least, None, self._quota), 0
        if dfa.is_empty or (rule.max_length is not None and shortest(dfa) > rule.max_length):
            return None
        return dataclasses.replace(rule, text=dfa, min_length=least, shared=None)
