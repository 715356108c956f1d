"""The normal form: a set of JSON values as a union of per-type rules, with no logic left.

It is all that the automaton builder sees of a schema. Nodes form a graph, cyclic where the
schema is recursive, and each distinct rule object becomes one module. The form is trimmed:
every node, rule and array state in it admits some finite value, so no choice is a dead end.
Alternatives of one node may overlap.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from fsm_guide.regex.dfa import CharDfa
from fsm_guide.schema.documents import PointerPath

Scalar = None | bool | int | float | str


@dataclass(slots=True, eq=False)
class Node:
    """A non-empty set of JSON values. In a cycle, it is made empty and filled in later."""

    literals: tuple[Scalar, ...] = ()  # Each is spelt as `json.dumps` spells it.
    numbers: tuple[NumberRule, ...] = ()
    strings: tuple[StringRule, ...] = ()
    arrays: tuple[ArrayRule | UniqueArrayRule, ...] = ()
    objects: tuple[ObjectRule, ...] = ()

    @property
    def has_only_strings(self) -> bool:
        """Whether all its values come from rules of strings."""
        return not (self.literals or self.numbers or self.arrays or self.objects)

    @property
    def has_every_type(self) -> bool:
        return all((self.literals, self.numbers, self.strings, self.arrays, self.objects))


@dataclass(slots=True, eq=False)
class NumberRule:
    spellings: CharDfa
    shared: str | None = None  # The name of a common language, whose masks are cached.


@dataclass(slots=True, eq=False)
class StringRule:
    """Strings whose decoded characters `text` accepts (None: any), with a length in bounds.

    A register counts the length. A string that is still too short must be able to go on, so
    `min_length` is above 0 only if every accepted string can be made one character longer.
    Otherwise the minimum is built into `text`.
    """

    text: CharDfa | None = None
    min_length: int = 0
    max_length: int | None = None
    shared: str | None = None  # The name of a common `text`, whose masks are cached.


@dataclass(slots=True, eq=False)
class ArrayState:
    items: tuple[tuple[Node, int], ...]  # (what the next item may be, the state after it)
    final: bool  # Whether the array may end here.


@dataclass(slots=True, eq=False)
class ArrayRule:
    """Arrays as an automaton over items, which starts in `states[0]` and may branch.

    A register counts the items. As for strings, `min_items` is above 0 only if every final
    state has a successor that is final.
    """

    states: tuple[ArrayState, ...]
    min_items: int = 0
    max_items: int | None = None
    # The `uniqueItems` that guides enforce by remembering the items.
    unique: PointerPath | None = None
    items_alike: bool = False  # Of a unique array: no item can take a value that a later one needs.

    @property
    def may_need_more(self) -> bool:
        """Whether an array that has an item may need another."""
        targets = (target for state in self.states for _, target in state.items)
        return self.min_items > 1 or any(not self.states[target].final for target in targets)

    @property
    def item_nodes(self) -> list[Node]:
        """What its items may be, each once."""
        return list(dict.fromkeys(node for state in self.states for node, _ in state.items))


@dataclass(slots=True, eq=False)
class UniqueArrayRule:
    """Arrays in which each of `members` occurs at most once.

    A member holds one value (perhaps in several spellings, as 1 and 1.0), and no two hold
    equal ones.
    """

    members: tuple[Node, ...]
    min_items: int = 0
    max_items: int | None = None


@dataclass(slots=True, eq=False)
class Property:
    name: str
    value: Node | None  # None: the key may not appear, not even as an extra key.
    required: bool = False
    cases: tuple[Node, ...] = ()  # For a key of a group: its values, in disjoint sets.


@dataclass(frozen=True, slots=True)
class Alternative:
    """What one way to meet a group of conditions asks of the group's keys."""

    required: frozenset[str]
    allowed: frozenset[tuple[str, int]]  # Keys, each with the number of one of its cases.


@dataclass(slots=True, eq=False)
class ExtraKeys:
    names: CharDfa | None  # None: any name. Declared names are left out by the builder.
    value: Node
    max_length: int | None = None  # Counted in a register. Only where no name is declared.


@dataclass(slots=True, eq=False)
class ObjectRule:
    """Objects with `properties`, in declared order, and then any number of extra keys.

    The name sets of `extras` are disjoint, and each holds an undeclared name. No key comes
    twice, so `min_properties` may rely on several extra keys only if `enough_extras` holds: each
    set has names enough to reach it. Otherwise extra keys count as one at most towards the minimum.
    """

    properties: tuple[Property, ...] = ()
    extras: tuple[ExtraKeys, ...] = ()
    min_properties: int = 0
    max_properties: int | None = None
    enough_extras: bool = False
    # One alternative of each must hold. No two share a key, and keys are then not counted.
    groups: tuple[tuple[Alternative, ...], ...] = ()

    @property
    def required(self) -> list[str]:
        """The keys that each of its objects has, in declared order."""
        always: set[str] = set()
        for group in self.groups:
            always |= frozenset.intersection(*(way.required for way in group))
        return [each.name for each in self.properties if each.required or each.name in always]

    @property
    def may_be_empty(self) -> bool:
        if self.min_properties or any(each.required for each in self.properties):
            return False
        return all(any(not each.required for each in group) for group in self.groups)


def nodes_within(roots: Iterable[Node]) -> Iterator[Node]:
    """Yield some nodes, and those of their items and members at any depth, each once."""
    waiting = list(seen := dict.fromkeys(roots))
    while waiting:
        yield (node := waiting.pop())
        found: list[Node | None] = []
        for array in node.arrays:
            if isinstance(array, ArrayRule):
                found += [item for state in array.states for item, _ in state.items]
            else:
                found += array.members
        for rule in node.objects:
            found += [each for p in rule.properties for each in (p.value, *p.cases)]
            found += [extra.value for extra in rule.extras]
        new = dict.fromkeys(each for each in found if each and each not in seen)
        seen.update(new)
        waiting += new
