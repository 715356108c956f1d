"""Lets a `$ref` name another file among the inputs. No other file is ever opened."""

import functools
import os
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

from fsm_guide.errors import ConstraintError
from fsm_guide.schema.documents import inner_schemas
from fsm_guide.schema.meanings import keyword_meant


class Siblings:
    """The JSON and YAML documents among the inputs. All are added before any is looked up."""

    def __init__(self) -> None:
        self._documents: dict[str, Any] = {}  # By absolute path.

    def add(self, path: str, document: Any) -> None:
        self._documents[os.path.abspath(path)] = document

    @functools.cached_property
    def _paths_by_id(self) -> dict[str, str]:
        return {_own_uri(document, ""): path for path, document in self._documents.items()}

    def registry_for(self, schema: Any, path: str) -> dict[str, Any]:
        """Return, by URI, just the documents that the schema in the file `path` reaches."""
        paths: dict[str, str] = {}
        own: set[str] = set()
        pending = [(schema, "", os.path.abspath(path))]
        for document, uri, home in pending:
            links = list(_links(document, uri))
            own.update(base for base, _, _ in links)
            for _, address, target in links:
                if not address or (target in own and target not in paths):
                    continue
                found = self._find(address, target, home)
                if found is not None and target not in paths:
                    paths[target] = found
                    pending.append((self._documents[found], target, found))
                elif found is not None and paths[target] != found:
                    raise ConstraintError(
                        f"{path}: the reference {target!r} stands for both {paths[target]} and "
                        f'{found}. Give each file an absolute "$id", and refer to that.'
                    )
        return {uri: self._documents[paths[uri]] for uri in sorted(paths)}

    def _find(self, address: str, target: str, home: str) -> str | None:
        """Return the input that `address`, written in the file `home`, names."""
        if urlsplit(target).scheme and target in self._paths_by_id:
            return self._paths_by_id[target]
        beside = os.path.normpath(os.path.join(os.path.dirname(home), unquote(address)))
        return beside if beside in self._documents else None


def _links(document: Any, uri: str) -> Iterator[tuple[str, str, str]]:
    """For each sub-schema, yield its base URI, its `$ref` as written, and that `$ref` resolved."""
    pending = [(document, uri)]
    while pending:
        raw, outer = pending.pop()
        if isinstance(raw, dict):
            base = _own_uri(raw, outer, is_root=raw is document)
            references = (each for key, each in raw.items() if keyword_meant(str(key)) == "$ref")
            address = _address(raw.get("$ref") or next(references, None))
            yield base, address, urljoin(base, address)
            pending += [(inner, base) for inner, _ in inner_schemas(raw, ())]


def _own_uri(raw: Any, outer: str, is_root: bool = True) -> str:
    name = raw.get("$id", raw.get("id") if is_root else None) if isinstance(raw, dict) else None
    return urljoin(outer, _address(name))


def _address(reference: Any) -> str:
    """Return a URI less its fragment. What is no URI is left for the compiler to report."""
    try:
        urlsplit(address := reference.partition("#")[0] if isinstance(reference, str) else "")
    except ValueError:
        return ""
    return address
