"""Intersection and union of sets of values, and proofs that a set is empty."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from fsm_guide.errors import LimitError
from fsm_guide.limits import Quota
from fsm_guide.schema.documents import PointerPath, pointer_to
from fsm_guide.schema.form import Scalar
from fsm_guide.schema.keywords import has_names
from fsm_guide.schema.scalars import (
    Scalars,
    admits_number,
    is_number,
    meet_numbers,
    meet_strings,
    no_number,
)
from fsm_guide.schema.shapes import (
    ALL,
    ANY_ARRAY,
    ANY_NUMBER,
    ANY_OBJECT,
    ANY_STRING,
    ANYTHING,
    NONE,
    NOTHING,
    OPEN,
    ArrayShape,
    Clause,
    Flaw,
    ObjectShape,
    Region,
    StringShape,
    Term,
    Text,
    Values,
    Witness,
    lowest,
)
from fsm_guide.schema.terms import Terms, implies

MAX_ALTERNATIVES = 1024  # Of one type, where unions multiply. Each becomes a module and a thread.

_Shape = TypeVar("_Shape")


class Sets:
    """`is_empty` answers True only for a term that is empty; False means that it may not be."""

    def __init__(
        self, terms: Terms, scalars: Scalars, quota: Quota, is_empty: Callable[[Term], bool]
    ) -> None:
        self._terms = terms
        self._scalars = scalars
        self._quota = quota
        self._is_empty = is_empty

    def meet(self, left: Values, right: Values, path: PointerPath) -> Values:
        """Return the intersection. Keys that `left` declares come first."""
        if left is ALL or right is ALL:
            return right if left is ALL else left
        literals, doubtful = self._admitted(left, right)
        if left.numbers or left.strings:
            more_literals, more_doubtful = self._admitted(right, left)
            literals.update(more_literals)
            doubtful += more_doubtful
        numbers = self._product(left.numbers, right.numbers, meet_numbers, no_number, path)
        no_string = self._scalars.no_string
        strings = self._product(left.strings, right.strings, meet_strings, no_string, path)
        arrays = self._product(left.arrays, right.arrays, self._meet_arrays, self._no_array, path)
        objects = self._meet_all_objects(left.objects, right.objects, path)
        return Values(literals, numbers, strings + doubtful, arrays, objects)

    def opened(self, shape: ObjectShape, clauses: Iterable[Clause], path: PointerPath) -> Clause:
        """Return the shape multiplied out with `clauses`, and without those that it had."""
        found: Clause = (shape._replace(clauses=()) if shape.clauses else shape,)
        for clause in clauses:
            found = self._meet_all_objects(found, clause, path)
        return found

    def union(self, parts: Sequence[Values]) -> Values:
        parts = [part for part in parts if any(part)]
        if len(parts) < 2:
            return parts[0] if parts else NONE
        literals = {key: value for part in parts for key, value in part.literals.items()}
        numbers = _distinct(shape for part in parts for shape in part.numbers)
        strings = _distinct(shape for part in parts for shape in part.strings)
        if ANY_NUMBER in numbers:
            numbers = (ANY_NUMBER,)
        if ANY_STRING in strings:
            strings = (ANY_STRING,)
            literals = {key: value for key, value in literals.items() if not isinstance(key, str)}
        arrays = _distinct(shape for part in parts for shape in part.arrays)
        objects = _widest([shape for part in parts for shape in part.objects])
        return Values(literals, numbers, strings, arrays, objects)

    def split(self, values: Values, other: Values) -> tuple[Values, Values]:
        """Return the part of `values` that is surely outside `other`, and the rest."""
        outside: dict[object, Scalar] = {}
        unsure: dict[object, Scalar] = {}
        for key, value in values.literals.items():
            inside = key in other.literals or self._admits(other, value) is not False
            if not inside and isinstance(value, float) and value.is_integer():
                # An `integer` holds 2.0 as well, though it lists only the spelling 2.
                inside = (int, value) in other.literals or bool(self._admits(other, int(value)))
            (unsure if inside else outside)[key] = value
        clear: list[Any] = [outside]
        touched: list[Any] = [unsure]
        tests: tuple[Callable[[Any, Values], bool], ...] = (
            self._number_overlaps,
            self._string_overlaps,
            self._array_overlaps,
            self._object_overlaps,
        )
        for shapes, overlaps in zip(values[1:], tests, strict=True):
            verdicts = [(shape, overlaps(shape, other)) for shape in shapes]
            clear.append(tuple([shape for shape, verdict in verdicts if not verdict]))
            touched.append(tuple([shape for shape, verdict in verdicts if verdict]))
        return Values(*clear), Values(*touched)

    def no_value(self, values: Values) -> bool:
        """Return True only if `values` is empty."""
        return (
            not values.literals
            and all(map(no_number, values.numbers))
            and all(map(self._scalars.no_string, values.strings))
            and all(map(self._no_array, values.arrays))
            and all(map(self.no_object, values.objects))
        )

    def no_object(self, shape: ObjectShape) -> bool:
        if miscounted(shape) or any(self._is_empty(w.term) for w in shape.witnesses):
            return True
        required = shape.required
        return any(self._is_empty(term) for name, term in shape.named.items() if name in required)

    def check_size(self, size: int, before: int, path: PointerPath) -> None:
        if size > max(MAX_ALTERNATIVES, before):
            raise LimitError(
                f"the unions and conditions here combine into more than {MAX_ALTERNATIVES} "
                "alternatives. Have fewer of them apply to one value, or give the branches a "
                '"const" property that tells them apart',
                pointer_to(path),
            )

    def _admits(self, values: Values, literal: Any) -> bool | None:
        """Return whether some shape of `values` holds `literal`, or None if that cannot be told."""
        if not isinstance(literal, str):
            return is_number(literal) and any(admits_number(s, literal) for s in values.numbers)
        verdicts = [self._scalars.admits(shape, literal) for shape in values.strings]
        return True if True in verdicts else None if None in verdicts else False

    def _admitted(
        self, source: Values, other: Values
    ) -> tuple[dict[object, Scalar], tuple[StringShape, ...]]:
        """Return the literals of `source` that `other` holds, and shapes for those that it may."""
        if not other.numbers and not other.strings:
            few, many = sorted((source.literals, other.literals), key=len)
            return {key: value for key, value in few.items() if key in many}, ()
        admitted: dict[object, Scalar] = {}
        unsure = []
        for key, value in source.literals.items():
            verdict = key in other.literals or self._admits(other, value)
            if verdict:
                admitted[key] = value
            elif verdict is None:
                unsure.append(str(value))
        if not unsure:
            return admitted, ()
        text = Text(self._scalars.exactly(tuple(unsure)))
        return admitted, tuple(s._replace(texts=(*s.texts, text)) for s in other.strings)

    def _product(
        self,
        lefts: tuple[_Shape, ...],
        rights: tuple[_Shape, ...],
        meet: Callable[[_Shape, _Shape], _Shape | None],
        is_empty: Callable[[_Shape], bool],
        path: PointerPath,
    ) -> tuple[_Shape, ...]:
        if not lefts or not rights:
            return ()
        if len(lefts) == len(rights) == 1:
            shape = meet(lefts[0], rights[0])
            return () if shape is None else (shape,)
        found: dict[_Shape, None] = {}
        for left in lefts:
            self._quota.check_time("The schema's logic")
            for right in rights:
                if (shape := meet(left, right)) is not None and not is_empty(shape):
                    found[shape] = None
            self.check_size(len(found), max(len(lefts), len(rights)), path)
        return tuple(found)

    def _number_overlaps(self, shape: Any, other: Values) -> bool:
        return any(meet_numbers(shape, rival) for rival in other.numbers) or any(
            is_number(value) and admits_number(shape, value) for value in other.literals.values()
        )

    def _string_overlaps(self, shape: StringShape, other: Values) -> bool:
        common = (meet_strings(shape, rival) for rival in other.strings)
        return any(both and not self._scalars.no_string(both) for both in common) or any(
            isinstance(key, str) and self._scalars.admits(shape, key) is not False
            for key in other.literals
        )

    def _array_overlaps(self, shape: ArrayShape, other: Values) -> bool:
        common = (self._meet_arrays(shape, rival) for rival in other.arrays)
        return any(both and not self._no_array(both) for both in common)

    def _object_overlaps(self, shape: ObjectShape, other: Values) -> bool:
        return any(not self._disjoint_objects(shape, rival) for rival in other.objects)

    def _disjoint_objects(self, left: ObjectShape, right: ObjectShape) -> bool:
        both = self._terms.both
        pairs = [(t, right.lookup(n)[0]) for n, t in left.named.items() if n in left.required]
        pairs += [(left.lookup(n)[0], t) for n, t in right.named.items() if n in right.required]
        if any(NOTHING in pair for pair in pairs):
            return True
        if any(self._is_empty(both(*pair)) for pair in pairs):
            return True
        if left.limits == right.limits == ANY_OBJECT.limits:
            return False
        return all(map(self.no_object, self._meet_objects(left, right)))

    def _meet_arrays(self, left: ArrayShape, right: ArrayShape) -> ArrayShape | None:
        if left is ANY_ARRAY or right is ANY_ARRAY:
            return right if left is ANY_ARRAY else left
        least, most = max(left.min_items, right.min_items), lowest(left.max_items, right.max_items)
        if most is not None and least > most:
            return None
        both = self._terms.both
        length = max(len(left.prefix), len(right.prefix))
        return ArrayShape(
            tuple([both(left.item(i), right.item(i)) for i in range(length)]),
            both(left.rest, right.rest),
            least,
            most,
            _distinct(left.counts + right.counts),
            left.unique or right.unique,
            max(left.evaluated, right.evaluated),
            _distinct(left.evaluated_terms + right.evaluated_terms),
            _distinct(left.flaws + right.flaws),
        )

    def _no_array(self, shape: ArrayShape) -> bool:
        least = max([shape.min_items, *(c.start + c.least for c in shape.counts if c.least)])
        if lowest(shape.max_items, least) != least:
            return True
        items = (*shape.prefix, shape.rest)
        return any(map(self._is_empty, items[:least])) or any(
            all(
                self._is_empty(self._terms.both(item, term)) for item in items[start:] or items[-1:]
            )
            for term, needed, _, start in shape.counts
            if needed
        )

    def _meet_all_objects(
        self, lefts: tuple[ObjectShape, ...], rights: tuple[ObjectShape, ...], path: PointerPath
    ) -> tuple[ObjectShape, ...]:
        if not lefts or not rights:
            return ()
        found = [shape for shape in lefts + rights if shape.is_placeholder]
        if found:
            lefts, rights = (
                (*(s for s in side if not s.is_placeholder),) for side in (lefts, rights)
            )
        for left in lefts:
            self._quota.check_time("The schema's logic")
            for right in rights:
                shapes = self._meet_objects(left, right)
                if len(lefts) * len(rights) * len(shapes) > 1:
                    shapes = [shape for shape in shapes if not self.no_object(shape)]
                found += shapes
            if len(found) > MAX_ALTERNATIVES:
                found = list(thinned(tuple(found), MAX_ALTERNATIVES // 8, path))
                self.check_size(len(found), max(len(lefts), len(rights)) + 1, path)
        return _widest(found)

    def _meet_objects(self, left: ObjectShape, right: ObjectShape) -> list[ObjectShape]:
        if left is ANY_OBJECT or right is ANY_OBJECT:
            return [right if left is ANY_OBJECT else left]
        both = self._terms.both
        required = left.required | right.required
        named = {**left.named, **right.named}
        unevaluated = []
        for name in named:
            (first, seen), (second, also_seen) = left.lookup(name), right.lookup(name)
            named[name] = term = both(first, second)
            if term is NOTHING and name in required:
                return []
            if not seen and not also_seen:
                unevaluated.append(name)
        declared = left.declared or right.declared
        if left.declared and right.declared:
            declared = dict.fromkeys([*left.declared, *right.declared])
        shape = ObjectShape(
            named,
            required,
            self._meet_regions(left.regions, right.regions),
            declared,
            frozenset(unevaluated),
            left.asked | right.asked,
            max(left.min_properties, right.min_properties),
            lowest(left.max_properties, right.max_properties),
            both(left.names, right.names),
            (),
            _distinct(left.flaws + right.flaws),
            (*left.clauses, *(clause for clause in right.clauses if clause not in left.clauses)),
        )
        shapes = [shape]
        for witness in _distinct(left.witnesses + right.witnesses):
            shapes = [found for shape in shapes for found in self._witnessed(shape, witness)]
            self.check_size(len(shapes), 0, witness.path)
        return [shape for shape in shapes if not miscounted(shape)]

    def _meet_regions(
        self, lefts: tuple[Region, ...], rights: tuple[Region, ...]
    ) -> tuple[Region, ...]:
        if lefts is OPEN or rights is OPEN:
            return rights if lefts is OPEN else lefts
        regions = (
            Region(
                self._scalars.meet(left.names, right.names),
                self._terms.both(left.term, right.term),
                left.evaluated or right.evaluated,
            )
            for left in lefts
            for right in rights
        )
        return tuple(r for r in regions if r.term is not NOTHING and has_names(r.names))

    def _witnessed(self, shape: ObjectShape, witness: Witness) -> list[ObjectShape]:
        """Return a shape for each named key that can meet `witness`, and one for other keys."""
        if witness.name is not ANYTHING:  # Names in a term are known only at the end.
            return [shape._replace(witnesses=(*shape.witnesses, witness))]
        both = self._terms.both
        candidates = {
            name: both(term, witness.term)
            for name, term in shape.named.items()
            if name not in witness.skipped and (not witness.names or witness.names.accepts(name))
        }
        possible = [name for name, term in shape.named.items() if term is not NOTHING]
        unchanged = [name for name in possible if candidates.get(name) is shape.named[name]]
        if not shape.required.isdisjoint(unchanged):
            return [shape]
        if unchanged == possible and not shape.regions:  # Any key will do.
            return [shape._replace(min_properties=max(shape.min_properties, 1))]
        shapes = [shape.with_key(n, t) for n, t in candidates.items() if not self._is_empty(t)]
        regions = self._meet_regions(shape.regions, (Region(witness.names, witness.term),))
        if not all(self._is_empty(region.term) for region in regions):
            rest = witness._replace(skipped=witness.skipped.union(shape.named))
            shapes.append(shape._replace(witnesses=(*shape.witnesses, rest)))
        return shapes


def _distinct(items: Iterable[_Shape]) -> tuple[_Shape, ...]:
    return tuple(dict.fromkeys(items))


def miscounted(shape: ObjectShape) -> bool:
    """Return whether no object of the shape can have an allowed number of keys."""
    least = max(shape.min_properties, len(shape.required))
    if shape.max_properties is not None and least > shape.max_properties:
        return True
    if shape.regions or not shape.min_properties:
        return False
    return least > sum(term is not NOTHING for term in shape.named.values())


def thinned(
    shapes: tuple[ObjectShape, ...], most: int, path: PointerPath
) -> tuple[ObjectShape, ...]:
    """If more than `most` shapes have keys only to fail other schemas, keep the simplest few.

    The ways to fail several schemas at once multiply, and most of them are values that nobody
    means: a key from another branch, with a value that is wrong for that branch.
    """
    if len(shapes) <= most or len(odd := [shape for shape in shapes if shape.detours]) <= most:
        return shapes
    odd.sort(key=lambda shape: shape.detours)
    message = "some objects that fail a schema only by a wrong value under its keys are left out"
    placeholder = ObjectShape(flaws=(Flaw(path, message, refuse=False, deferrable=False),))
    return (*(shape for shape in shapes if not shape.detours), *odd[: most // 4], placeholder)


def _widest(shapes: list[ObjectShape]) -> tuple[ObjectShape, ...]:
    """Drop each shape whose objects are all in another, with their keys in the same order."""
    if len(shapes) < 2:
        return tuple(shapes)
    if placeholders := [shape for shape in shapes if shape.is_placeholder]:
        return (*_widest([shape for shape in shapes if not shape.is_placeholder]), placeholders[0])
    if len(shapes) > 48:  # The search is quadratic, and changes no answer.
        return tuple(shapes)
    kept: list[ObjectShape] = []
    for shape in shapes:
        if not any(_covers(other, shape) for other in kept):
            kept = [other for other in kept if not _covers(shape, other)]
            kept.append(shape)
    return tuple(kept)


def _covers(wide: ObjectShape, narrow: ObjectShape) -> bool:
    if wide is narrow:
        return True
    if not wide.required <= narrow.required or wide.regions != narrow.regions:
        return False
    if not wide.named.keys() <= narrow.named.keys() or wide.limits != narrow.limits:
        return False
    if not narrow.asked & wide.required <= wide.asked:
        return False
    if wide.declared is not narrow.declared and list(wide.declared) != list(narrow.declared):
        return False
    for name, term in narrow.named.items():
        outer, evaluated = wide.lookup(name)
        if term is NOTHING:
            continue
        if not evaluated and name not in narrow.unevaluated:
            return False
        if not implies(term, outer):
            return False
    return True
