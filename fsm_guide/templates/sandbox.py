"""Renders a chat template, which is a stranger's code, in a process of its own.

Jinja's sandbox keeps a template from Python's objects, but not from using up time and memory: one
filter or one product can take any amount of both. So the operating system sets the bounds.
This file is that process's program, and therefore imports nothing of the package.
"""

import datetime
import json
import sys
from typing import Any, NoReturn

import jinja2.ext
import jinja2.sandbox


class _Generation(jinja2.ext.Extension):
    """`{% generation %}` marks text for training, and changes none of it."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Any) -> Any:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def _raise_exception(message: object) -> NoReturn:
    raise jinja2.TemplateError(str(message))


def _to_json(value: Any, ensure_ascii: bool = False, indent: Any = None, **options: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, default=list, **options)


def _compiled(source: str) -> jinja2.Template:
    """As transformers does it, but a template may change its lists: each gets copies."""
    extensions = [_Generation, jinja2.ext.loopcontrols]
    environment = jinja2.sandbox.SandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=extensions
    )
    environment.filters["tojson"] = _to_json
    day = datetime.datetime(2025, 1, 1)
    names = {"raise_exception": _raise_exception, "strftime_now": day.strftime}
    return environment.from_string(source, names)


def _rendered(template: jinja2.Template, attempts: list[dict[str, Any]], most: int) -> list[str]:
    """Return the text of the first attempt that works, and the first error if none does."""
    errors = []
    for variables in attempts:
        try:
            pieces, length = [], 0
            for piece in template.generate(variables):
                pieces.append(piece)
                if (length := length + len(piece)) > most:
                    raise MemoryError
            return ["".join(pieces), ""]
        except MemoryError:
            raise
        except Exception as error:
            errors.append(f"{type(error).__name__}: {error}"[:200])
    return ["", errors[0]]


def main() -> None:
    job = json.load(sys.stdin)
    if sys.platform != "win32":
        import resource

        bounds = {resource.RLIMIT_CPU: job["seconds"], resource.RLIMIT_CORE: 0}
        if sys.platform == "linux":  # macOS refuses this one.
            bounds[resource.RLIMIT_AS] = job["memory"]
        for kind, bound in bounds.items():
            now = resource.getrlimit(kind)[1]
            resource.setrlimit(kind, (bound if now < 0 else min(bound, now),) * 2)
    try:
        template = _compiled(job["source"])
    except (jinja2.TemplateError, SyntaxError, RecursionError) as error:
        results = [["", f"{type(error).__name__}: {error}"[:200]]] * len(job["chats"])
    else:
        results = [_rendered(template, each, job["length"]) for each in job["chats"]]
    json.dump(results, sys.stdout)


if __name__ == "__main__":
    main()
