"""Every exception and warning of the library."""

from collections import abc


class FsmGuideError(Exception):
    """The base of every error that the library raises."""


class ConstraintError(FsmGuideError, ValueError):
    """A constraint is malformed or cannot be compiled.

    `pointer` is the RFC 6901 JSON Pointer of the schema keyword at fault ("" is the
    root), or None where the constraint is not a schema.
    """

    def __init__(self, message: str, pointer: str | None = None) -> None:
        super().__init__(message, pointer)
        self.message = message
        self.pointer = pointer

    def __str__(self) -> str:
        return self.message if self.pointer is None else f"#{self.pointer}: {self.message}"


class UnsupportedError(ConstraintError):
    """The constraint is well formed, but no automaton can enforce it exactly."""


class UnsatisfiableError(ConstraintError):
    """No text satisfies the constraint."""


class LimitError(ConstraintError):
    """Compiling or running the constraint would pass a stated limit."""


class VocabularyError(FsmGuideError, ValueError):
    """A vocabulary is malformed, cannot be loaded, or cannot spell the constraint."""


class IndexFileError(FsmGuideError, ValueError):
    """An index file is unreadable, damaged, or made for another vocabulary."""


class TokenError(FsmGuideError, ValueError):
    """A token id is out of range, or forbidden where the guide stands.

    What was expected there is worked out only when the error is shown, since that can take time.
    """

    def __init__(self, message: str, expectation: abc.Callable[[], str] = str) -> None:
        super().__init__(message)
        self._expectation = expectation

    def __str__(self) -> str:
        return f"{self.args[0]} {self._expectation()}".rstrip()

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return type(self), (str(self),)


class BitmaskError(FsmGuideError, ValueError):
    """A bitmask or a logits array has the wrong shape, type or stride."""


class UsageError(FsmGuideError, ValueError):
    """An argument has a value or a type that the call cannot take."""


class ValidationError(FsmGuideError, ValueError):
    """A text or a value does not satisfy the constraint."""


class TruncatedError(FsmGuideError):
    """Generation stopped before the output was complete.

    `pointer` is the JSON Pointer of the value in which `partial_text` ends, or None where the
    constraint is not a schema.
    """

    def __init__(self, message: str, partial_text: str, pointer: str | None) -> None:
        super().__init__(message, partial_text, pointer)
        self.message = message
        self.partial_text = partial_text
        self.pointer = pointer

    def __str__(self) -> str:
        return self.message


class FsmGuideWarning(UserWarning):
    """The base of every warning that the library gives."""
