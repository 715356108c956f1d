"""The complement of one shape within its type, as a union of the ways to fail it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from fsm_guide.regex.dfa import CharDfa
from fsm_guide.regex.numbers import Bound
from fsm_guide.schema.documents import PointerPath
from fsm_guide.schema.form import Scalar
from fsm_guide.schema.keywords import has_names
from fsm_guide.schema.scalars import Scalars, is_number
from fsm_guide.schema.shapes import (
    ALL,
    ANYTHING,
    ArrayShape,
    Count,
    Flaw,
    NumberShape,
    ObjectShape,
    StringShape,
    Term,
    Text,
    Values,
    Witness,
    requiring,
)
from fsm_guide.schema.terms import Subschema, Terms


class Complements:
    def __init__(self, terms: Terms, scalars: Scalars) -> None:
        self._terms = terms
        self._scalars = scalars

    def of_keywords(self, local: Values, sub: Subschema, wanted: Values) -> Values:
        """Return what fails `local`, the per-type keywords of `sub`, in the types of `wanted`."""
        literals = {key: value for key, value in ALL.literals.items() if key not in local.literals}
        numbers, strings, arrays, objects = ALL[1:]
        if local.numbers:
            numbers = tuple(_numbers(local.numbers[0], sub.scope.dialect.strict_integers))
        if local.strings:
            needed = wanted.strings or any(isinstance(key, str) for key in wanted.literals)
            strings = tuple(self._strings(local.strings[0])) if needed else ()
        if local.arrays:
            arrays = tuple(self.of_array(local.arrays[0])) if wanted.arrays else ()
        if local.objects:
            objects = tuple(self.of_object(local.objects[0], sub.path)) if wanted.objects else ()
        return Values(literals, numbers, strings, arrays, objects)

    def of_literals(self, literals: Mapping[object, Scalar], wanted: Values) -> Values:
        """Return everything but `literals`, as far as it matters to `wanted`."""
        others = {key: value for key, value in ALL.literals.items() if key not in literals}
        others.update((key, value) for key, value in wanted.literals.items() if key not in literals)
        numbers = frozenset(filter(is_number, literals.values()))
        texts = tuple(key for key in literals if isinstance(key, str))
        strings = () if texts else ALL.strings
        if texts and wanted.strings:
            strings = (StringShape((self._scalars.negated(Text(self._scalars.exactly(texts))),)),)
        return Values(others, (NumberShape(excluded=numbers),), strings, ALL.arrays, ALL.objects)

    def _strings(self, shape: StringShape) -> Iterator[StringShape]:
        if shape.min_length:
            yield StringShape(max_length=shape.min_length - 1)
        if shape.max_length is not None:
            yield StringShape(min_length=shape.max_length + 1)
        for text in shape.texts:
            yield StringShape((self._scalars.negated(text),))
        if shape.flaws:
            yield StringShape(flaws=shape.flaws)

    def of_array(self, shape: ArrayShape) -> Iterator[ArrayShape]:
        negation = self._terms.negation
        if shape.min_items:
            yield ArrayShape(max_items=shape.min_items - 1)
        if shape.max_items is not None:
            yield ArrayShape(min_items=shape.max_items + 1)
        for i, term in enumerate(shape.prefix):
            if term is not ANYTHING:
                yield ArrayShape((*[ANYTHING] * i, negation(term)), min_items=i + 1)
        if shape.rest is not ANYTHING:
            yield ArrayShape(counts=(Count(negation(shape.rest), start=len(shape.prefix)),))
        for term, least, most, start in shape.counts:
            if least:
                yield ArrayShape(counts=(Count(term, 0, least - 1, start),))
            if most is not None:
                yield ArrayShape(counts=(Count(term, most + 1, None, start),))
        if shape.unique is not None:
            flaw = Flaw(shape.unique, "arrays that must repeat an item cannot be expressed", False)
            yield ArrayShape(min_items=2, flaws=(flaw,))
        if shape.flaws:
            yield ArrayShape(flaws=shape.flaws)

    def of_object(self, shape: ObjectShape, path: PointerPath) -> Iterator[ObjectShape]:
        negation = self._terms.negation
        # All but one way to fail keep the tag, so failing a whole tagged union is a sum of
        # shapes and not a product.
        tags = [(n, t) for n, t in shape.named.items() if n in shape.required and _is_listed(t)]
        for name, term in shape.named.items():
            if term is ANYTHING and name not in shape.required:
                continue
            terms = {**dict(tags[:1]), name: negation(term)}
            wrong = requiring(terms)
            if name in shape.required:  # Absent or wrong, in one shape.
                wrong = wrong._replace(required=wrong.required - {name})
            yield wrong
        if shape.min_properties:
            yield ObjectShape(max_properties=shape.min_properties - 1)
        if shape.max_properties is not None:
            yield ObjectShape(min_properties=shape.max_properties + 1)
        for witness in self._witnesses(shape, path):
            skipped = {name: ANYTHING for name in shape.named if name in witness.skipped}
            yield ObjectShape(skipped, unevaluated=witness.skipped, witnesses=(witness,))
        if shape.flaws:
            yield ObjectShape(flaws=shape.flaws)
        if shape.witnesses:
            flaw = Flaw(path, "this double negation of extra keys cannot be expressed", False)
            yield ObjectShape(flaws=(flaw,))

    def _witnesses(self, shape: ObjectShape, path: PointerPath) -> Iterator[Witness]:
        named = frozenset(shape.named)
        forbidden: CharDfa | None = None
        for names, term, _ in shape.regions:
            forbidden = self._scalars.without(forbidden, names)
            if term is not ANYTHING:
                yield Witness(path, names, self._terms.negation(term), named)
        if has_names(forbidden):
            yield Witness(path, forbidden, ANYTHING, named)
        if shape.names is not ANYTHING:
            name = self._terms.negation(shape.names)
            yield Witness((path, "propertyNames"), None, ANYTHING, name=name)


def _is_listed(term: Term) -> bool:
    return isinstance(term, Subschema) and not term.keywords.isdisjoint(("enum", "const"))


def _numbers(shape: NumberShape, strict_integers: bool) -> Iterator[NumberShape]:
    if shape.kind == "integer":
        yield NumberShape("float" if strict_integers else "fraction")
    if shape.lower is not None:
        yield NumberShape(upper=Bound(shape.lower.value, not shape.lower.exclusive))
    if shape.upper is not None:
        yield NumberShape(lower=Bound(shape.upper.value, not shape.upper.exclusive))
    for step in shape.multiple_of:
        yield NumberShape(not_multiple_of=(step,))
