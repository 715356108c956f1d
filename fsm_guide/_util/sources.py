"""The source files of a package. Their digests keep caches from serving another version's work."""

import functools
import hashlib
import os
import sys
from collections.abc import Mapping

from fsm_guide.errors import FsmGuideError


@functools.cache
def sources_of(package: str) -> dict[str, bytes]:
    """Return, by module name, the text of every Python file in an imported package."""
    root, found = sys.modules[package].__path__[0], {}
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = [name for name in subfolders if name != "__pycache__"]
        prefix = package + folder[len(root) :].replace(os.sep, ".")
        for name in names:
            if name.endswith(".py") and name[:-3].isidentifier():
                with open(os.path.join(folder, name), "rb", buffering=0) as file:
                    found[f"{prefix}.{name[:-3]}"] = file.read()
    if not found:
        raise FsmGuideError(f"{root} has no .py files. Install {package} with them, and unzipped.")
    return found


def digest_of(sources: Mapping[str, bytes], *settings: object) -> str:
    """Return a hex digest of some modules' names and texts, and of any other settings."""
    digest = hashlib.sha256(repr(settings).encode())
    for name, text in sorted(sources.items()):
        digest.update(b"%s %d %s" % (name.encode(), len(text), text))
    return digest.hexdigest()
