"""What the commands print. It may quote users' text, whose control characters are spelt out here.

Standard output is kept for results, and all else goes to standard error.
"""

import contextlib
import re
import sys
import warnings
from collections.abc import Iterator
from typing import Any, NoReturn

import typer
from rich.console import Console
from rich.text import Text
from typer.core import TyperGroup

from fsm_guide._util.printing import printable
from fsm_guide.errors import FsmGuideError, FsmGuideWarning

FAILED = 1
CUT_OFF = 3  # 2 is a wrong use of the command line.
_FLAGS = {
    r"\bdefer=True": "--defer",
    r"\bcheck_schema\b": "`fsm-guide check`",
    r'\bkey_order="any"': "--key-order any",
    r"\blimits=Limits\((\w+)=\.\.\.\)": r"--limit \1=N",
    r"Pass it in registry=\{uri: document\}": "Give its file too, or the folder that holds both",
}


class Commands(TyperGroup):
    """Runs every command so that its output is escaped, and each error is one message."""

    def make_context(self, *arguments: Any, **options: Any) -> Any:
        with _escaping():
            return super().make_context(*arguments, **options)

    def invoke(self, context: Any) -> Any:
        with _escaping(), _reporting():
            return super().invoke(context)


class _EscapedOutput:
    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def write(self, text: str) -> Any:
        encoding = self._stream.encoding or "utf-8"  # It may lack a character of the user's.
        return self._stream.write(
            printable(text).encode(encoding, "backslashreplace").decode(encoding)
        )

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextlib.contextmanager
def _escaping() -> Iterator[None]:
    try:
        with contextlib.redirect_stdout(_EscapedOutput(sys.stdout)):
            yield
    except Exception as error:
        if "message" in vars(error):  # typer is about to print it.
            vars(error)["message"] = printable(vars(error)["message"])
        raise


def with_flags(message: str) -> str:
    """Reword a message's advice for the command line: `defer=True` becomes `--defer`."""
    for argument, flag in _FLAGS.items():
        message = re.sub(argument, flag, message)
    return message


def say(label: str, message: str, style: str) -> None:
    """Print one message. It may quote the user, so markup and terminal codes have no effect."""
    text = Text.assemble((f"{label}: ", style), printable(message))
    Console(stderr=True, soft_wrap=True).print(text)


def warn(message: str) -> None:
    say("warning", message, "yellow")


def fail(message: str, status: int = FAILED) -> NoReturn:
    say("error", message, "bold red")
    raise typer.Exit(status)


@contextlib.contextmanager
def blamed_on(what: str) -> Iterator[None]:
    """Turn any error of another library into one message."""
    try:
        yield
    except FsmGuideError:
        raise
    except Exception as error:  # torch and transformers raise every kind, for users' mistakes too.
        reason = str(error).strip().partition("\n")[0]
        fail(f"{what}: {reason or type(error).__name__}")


@contextlib.contextmanager
def _reporting() -> Iterator[None]:
    """Turn errors and warnings into single messages."""

    def show(message: Warning | str, *details: Any, **more: Any) -> None:
        warn(with_flags(str(message)))

    with warnings.catch_warnings():
        warnings.simplefilter("always", FsmGuideWarning)
        warnings.showwarning = show
        try:
            yield
        except FsmGuideError as error:
            fail(with_flags(str(error)))
        except BrokenPipeError:
            raise  # typer ends quietly.
        except OSError as error:
            fail(f"{error.filename}: {error.strerror}." if error.filename else str(error))
