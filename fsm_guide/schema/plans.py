"""A plan is a rule before its nodes exist. It refers to terms, and some may prove empty."""

from __future__ import annotations

from collections.abc import Callable, Container
from typing import Protocol

from fsm_guide.schema.form import ArrayRule, Node, ObjectRule, UniqueArrayRule
from fsm_guide.schema.shapes import Flaw, Term


class Plan(Protocol):
    terms: list[Term]  # All that the rule may use.
    flaws: tuple[Flaw, ...]  # What it does not enforce.

    def is_live(self, live: Container[Term]) -> bool:
        """Return whether the rule admits a value, given the terms that do."""

    def uses(self, live: Container[Term]) -> list[Term]:
        """Return the terms that the trimmed rule refers to."""

    def build(
        self, live: Container[Term], node: Callable[[Term], Node], rules: Rules
    ) -> ArrayRule | UniqueArrayRule | ObjectRule:
        """Return the trimmed rule, taking it from `rules` if an equal one is there."""


Rules = dict[object, ArrayRule | UniqueArrayRule | ObjectRule]
