"""What a function's docstring says of its parameters, as their descriptions in a schema."""

import re
from typing import Any

_WORDS = re.compile(r"\w+").findall
_TITLES = frozenset({"Args", "Arguments", "Parameters", "Params", "param"})


def describe_parameters(function: dict[str, Any]) -> None:
    """Move such entries from the `description` of a tool's fields into its `parameters`.

    Google's, NumPy's, Sphinx's and Epydoc's styles are read. A paragraph that says anything else
    stays in the description as well.
    """
    import docstring_parser

    text, properties = function.get("description", ""), function["parameters"].get("properties", {})
    moved = {*_TITLES, "type", "optional"}
    for entry in docstring_parser.parse(text).params:
        schema = properties.get(entry.arg_name)
        if entry.description and isinstance(schema, dict) and "description" not in schema:
            schema["description"] = " ".join(entry.description.split())
            moved.update(_WORDS(f"{entry.arg_name} {entry.type_name} {entry.description}"))
    paragraphs = {each: {*_WORDS(each)} for each in text.split("\n\n")}
    kept = [each for each, words in paragraphs.items() if not (words & _TITLES and words <= moved)]
    if len(kept) < len(paragraphs):
        function["description"] = "\n\n".join(kept)
