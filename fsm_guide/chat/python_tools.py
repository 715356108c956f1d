"""Tools that can be run here: functions, classes, and LangChain's tools."""

import dataclasses
import functools
import inspect
import json
from typing import Any

from fsm_guide.errors import ConstraintError, UsageError
from fsm_guide.schema import python_types


def python_tool(given: Any) -> "PythonTool | None":
    """Return the tool that `given` is, or None if it is only a definition."""
    if hasattr(given, "tool_call_schema") and not isinstance(given, type):
        return _LangChainTool(given)
    if not callable(given):
        return None
    if not hasattr(given, "__name__") or not (inspect.isroutine(given) or inspect.isclass(given)):
        raise UsageError(f"the tool {given!r:.60} has no name. Wrap it in a typed function")
    return _Class(given) if inspect.isclass(given) else PythonTool(given)


class PythonTool:
    """A function. In each method, `text` is the arguments as JSON, and `typed` their values."""

    def __init__(self, source: Any) -> None:
        self.source = source

    def function(self) -> dict[str, Any]:
        """Return its name, description and parameters."""
        name, schema = self.source.__name__, python_types.schema_of(self._type())
        if schema.get("type") != "object":
            raise ConstraintError(
                f"{name} takes arguments by position, but a tool gets them by name. "
                "Remove '/' and '*args' from its signature."
            )
        description = self.source.__doc__ and inspect.cleandoc(self.source.__doc__)
        return {"name": name, "description": description, "parameters": schema}

    def typed(self, text: str) -> dict[str, Any]:
        made = python_types.parse(self._type(), text)
        if dataclasses.is_dataclass(made):
            return {field.name: getattr(made, field.name) for field in dataclasses.fields(made)}
        return dict(made)

    def start(self, text: str, typed: dict[str, Any]) -> Any:
        """Return the result, or an awaitable of it."""
        return self.source(**typed)

    def _type(self) -> Any:
        """To validate a function is to call it, so Pydantic gets another with its signature."""
        return functools.wraps(self.source)(lambda **arguments: arguments)

    def __deepcopy__(self, _memo: object) -> "PythonTool":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle it as None. Few functions can be pickled, and a constraint needs none."""
        return type(None), ()


class _Class(PythonTool):
    """A Pydantic model, a dataclass or a `TypedDict`. To run it is to make an instance."""

    def _type(self) -> Any:
        return self.source

    def start(self, text: str, typed: dict[str, Any]) -> Any:
        return python_types.parse(self.source, text)


class _LangChainTool(PythonTool):
    def __init__(self, source: Any) -> None:
        super().__init__(source)
        model = source.tool_call_schema  # It lacks the arguments that LangChain injects.
        is_typed = hasattr(model, "model_fields") and "kwargs" not in model.model_fields
        self._model = model if is_typed else None

    def function(self) -> dict[str, Any]:
        from langchain_core.utils.function_calling import convert_to_openai_function

        function = dict(convert_to_openai_function(self.source))
        if self._model is not None:  # Ours holds a date or a URL to what Pydantic accepts.
            function["parameters"] = python_types.schema_of(self._model)
            function["parameters"].pop("description", None)  # It repeats the tool's.
        return function

    def typed(self, text: str) -> dict[str, Any]:
        return dict(json.loads(text)) if self._model is None else _Class(self._model).typed(text)

    def start(self, text: str, typed: dict[str, Any]) -> Any:
        is_async = getattr(self.source, "coroutine", None) is not None
        invoke = self.source.ainvoke if is_async else self.source.invoke
        return invoke(json.loads(text) if self.source.args_schema else typed)  # It converts them.
