"""What the commands say on standard error. Standard output is kept for results."""

import contextlib
import re
import warnings
from collections.abc import Iterator
from typing import Any, NoReturn

import typer
from rich.console import Console
from rich.text import Text

from fsm_guide._util.printing import printable
from fsm_guide.errors import FsmGuideError, FsmGuideWarning

FAILED = 1
CUT_OFF = 3  # 2 is a wrong use of the command line.
_FLAGS = {
    r"\bdefer=True": "--defer",
    r'\bkey_order="any"': "--key-order any",
    r"\blimits=Limits\((\w+)=\.\.\.\)": r"--limit \1=N",
    r"Pass it in registry=\{uri: document\}": "Give its file too, or the folder that holds both",
}


def with_flags(message: str) -> str:
    """Return a message of the library with its advice in the terms of the command line."""
    for argument, flag in _FLAGS.items():
        message = re.sub(argument, flag, message)
    return message


def say(label: str, message: str, style: str) -> None:
    """Print one message. It may quote the user, so it is neither markup nor terminal codes."""
    text = Text.assemble((f"{label}: ", style), printable(message))
    Console(stderr=True, soft_wrap=True).print(text)


def warn(message: str) -> None:
    say("warning", message, "yellow")


def fail(message: str, status: int = FAILED) -> NoReturn:
    say("error", message, "bold red")
    raise typer.Exit(status)


@contextlib.contextmanager
def reporting() -> Iterator[None]:
    """Turn errors and warnings into single messages."""

    def show(message: Warning | str, *details: Any, **more: Any) -> None:
        warn(str(message))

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
