"""Compiling small grammars, and asking Lark about them."""

import contextlib

import lark
from naive import toy_vocabulary
from random_grammars import random_rules, written

import fsm_guide as fg

LETTERS = toy_vocabulary("ab", "ba", "aa", "a)", ")(", "))", "(a)", "a ", " b", singles="ab() ")


def compiled(text, vocabulary=LETTERS, **options):
    return fg.compile(fg.Grammar(text), vocabulary, cache=None, **options)


def earley(text, lexer):
    parser = lark.Lark(text, lexer=lexer, ambiguity="forest")

    def parses(sample):
        try:
            parser.parse(sample)
        except lark.UnexpectedInput:
            return False
        return True

    return parses


def rules_for_lark(rng):
    """Lark refuses a rule whose optional parts give one alternative twice."""
    while True:
        with contextlib.suppress(lark.GrammarError):
            lark.Lark(written(rules := random_rules(rng), "lark"))
            return rules


def prefixes(index, letters, n):
    """Return the texts of up to `n` letters that the masks allow, each with its guide."""
    found = [("", index.guide())]
    for text, guide in found:
        allowed = guide.allowed_tokens()
        for letter in letters if len(text) < n else "":
            if (token := index.vocabulary.encode(letter)[0]) in allowed:
                found.append((text + letter, guide.fork()))
                found[-1][1].advance(token)
    return dict(found)
