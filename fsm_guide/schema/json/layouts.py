"""Finding a layout that stays within patterns, such as those of llguidance's `x-guidance`."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from fsm_guide.errors import ConstraintError, UnsupportedError
from fsm_guide.limits import Quota
from fsm_guide.regex.algebra import subtract
from fsm_guide.regex.patterns import python_regex
from fsm_guide.schema.dialects import GUIDANCE
from fsm_guide.schema.documents import pointer_to, sub_schemas

_INDENTS = (64, 32, 16, 8, 7, 6, 5, 4, 3, 2, 1, 0)
_ESCAPES = frozenset('"\\/bfnrtu')
_OPTIONS = {
    **dict.fromkeys(("item_separator", "key_separator", "whitespace_pattern"), str),
    "json_allowed_escapes": str,
    **dict.fromkeys(("whitespace_flexible", "json_allow_general_unicode_escapes"), bool),
    # These let llguidance accept more than the schema does. Enforcing all of it stays within that.
    **dict.fromkeys(("coerce_one_of", "lenient"), bool),
}


class Layout(NamedTuple):
    whitespace: str | int
    max_indent: int

    def gaps(self) -> tuple[str, str]:
        """Return patterns for what follows an opening bracket, and a comma or a colon."""
        indent = rf"[ \t]{{0,{self.max_indent}}}"
        flexible, loose = rf"(?: ?|\n{indent})", rf"(?:[ \t\n]{indent})?"
        gap = {"loose": loose, "inline": " ?", "compact": "", "spaced": ""}.get(
            str(self.whitespace), flexible
        )
        return gap, " " if self.whitespace == "spaced" else gap


def layout_within(gap: str, comma: str, colon: str, widest: Layout) -> Layout | None:
    """Return `widest`, or else the next widest layout whose gaps and separators all match."""
    quota = Quota()
    allowed = [python_regex(f"(?:{sign})(?:{gap})", quota) for sign in ("", comma, colon)]
    for layout in _from_widest(widest):
        inside, between = layout.gaps()
        written = (python_regex(each, quota) for each in (inside, f",{between}", f":{between}"))
        if all(subtract(*pair, quota).is_empty for pair in zip(written, allowed, strict=True)):
            return layout
    return None


def _from_widest(widest: Layout) -> Iterator[Layout]:
    yield widest
    for most in _INDENTS if widest.whitespace in ("flexible", "loose") else ():
        yield widest._replace(whitespace="flexible", max_indent=min(most, widest.max_indent))
    for style in ("inline", "compact", "spaced"):
        yield widest._replace(whitespace=style)


def guided_layout(schema: Any, widest: Layout) -> Layout:
    """Return the layout that a schema's `x-guidance` leaves, or raise if there is none."""
    for raw, path, _ in sub_schemas(schema, anywhere=False):
        if GUIDANCE in raw and path:
            problem = "this holds for a whole text, so move it to the schema's root"
            raise UnsupportedError(problem, pointer_to((path, GUIDANCE)))
    if (options := _options(schema.get(GUIDANCE, {}))) == {}:
        return widest
    pointer = f"/{GUIDANCE}"
    has_all_escapes = _ESCAPES.issubset(options.get("json_allowed_escapes", _ESCAPES))
    if not has_all_escapes or not options.get("json_allow_general_unicode_escapes", True):
        problem = "strings may use all of JSON's escapes. Remove the option that limits them"
        raise UnsupportedError(problem, pointer)
    is_flexible = options.get("whitespace_flexible", True)
    gap = options.get("whitespace_pattern", r"\s*" if is_flexible else "")
    separators = options.get("item_separator", ","), options.get("key_separator", ":")
    try:
        layout = layout_within(f"(?:{gap})?", *separators, widest)
    except ConstraintError as error:
        raise type(error)(error.message, pointer) from None
    if layout is None:
        problem = 'no layout has these separators. Use "," and ":", both with a space or neither'
        raise UnsupportedError(problem, pointer)
    return layout


def _options(guidance: Any) -> dict[str, Any]:
    if not isinstance(guidance, dict):
        raise ConstraintError("expected an object of llguidance's options", f"/{GUIDANCE}")
    options = {name: value for name, value in guidance.items() if value is not None}
    for name, value in options.items():
        pointer = pointer_to((((), GUIDANCE), name))
        if name not in _OPTIONS:
            raise UnsupportedError(f"the options are {', '.join(_OPTIONS)}", pointer)
        if not isinstance(value, _OPTIONS[name]):
            raise ConstraintError(f"expected a {_OPTIONS[name].__name__}", pointer)
    return options
