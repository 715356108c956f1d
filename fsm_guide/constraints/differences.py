"""Which of many constraints is nearest to a given one, and what tells the two apart."""

import collections
import heapq
import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from fsm_guide._util.pointers import escaped
from fsm_guide.schema.dialects import ORDER_KEYS

_MOST_COMPARED = 64
_MOST_LISTED = 3
_ANNOTATIONS = ("title", "description", "default", "examples", "$comment")  # They cause no miss.
_WORD = re.compile(r"\w+")


def nearest(
    source: str, sizes: Mapping[str, int], read: Callable[[str], str]
) -> tuple[str, str] | None:
    """Return the name of the source that is most like `source`, and what differs, if any is like.

    `sizes` has each name's length. Only those nearest in length are read, so the work does not
    grow with their total size.
    """
    names = heapq.nsmallest(_MOST_COMPARED, sizes, lambda name: abs(sizes[name] - len(source)))
    texts = {name: read(name) for name in names}
    words = collections.Counter(_WORD.findall(source))

    def likeness(name: str) -> float:
        theirs = collections.Counter(_WORD.findall(texts[name]))
        return (words & theirs).total() / (words | theirs).total()

    name = max(names, key=likeness, default=None)
    if name is None or likeness(name) < 0.5:
        return None
    try:
        found = list(_differences(json.loads(source), json.loads(texts[name]), ""))
    except (ValueError, RecursionError):
        return None
    rest = f"; and {len(found) - _MOST_LISTED:,} more" if len(found) > _MOST_LISTED else ""
    return name, "; ".join(found[:_MOST_LISTED] or ["its data differs"]) + rest


def _differences(here: Any, there: Any, pointer: str) -> Iterator[str]:
    place = pointer[1:].replace("/", " at #/", 1)
    if isinstance(here, dict) and isinstance(there, dict):
        are_names = pointer.endswith("/properties")
        ordered = here.keys() & there.keys() & (here.keys() if are_names else ORDER_KEYS)
        if [key for key in here if key in ordered] != [key for key in there if key in ordered]:
            yield f"{place} has its keys in another order"
        for key in here | there:
            if are_names or key not in _ANNOTATIONS:
                yield from _differences(
                    here.get(key, ...), there.get(key, ...), f"{pointer}/{escaped(key)}"
                )
    elif isinstance(here, list) and isinstance(there, list) and len(here) == len(there):
        for number, pair in enumerate(zip(here, there, strict=True)):
            yield from _differences(*pair, f"{pointer}/{number}")
    elif type(here) is not type(there) or here != there:
        yield f"{place} is {_shown(here)} here and {_shown(there)} there"


def _shown(value: Any) -> str:
    text = "absent" if value is ... else json.dumps(value)
    return text if len(text) <= 40 else text[:37] + "..."
