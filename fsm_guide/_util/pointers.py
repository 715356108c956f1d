"""JSON Pointers, as RFC 6901 defines them."""


def escaped(key: object) -> str:
    """Return a key or a position as one step of a pointer."""
    return str(key).replace("~", "~0").replace("/", "~1")


def keys_of(pointer: str) -> list[str]:
    """Return the keys that a pointer's steps stand for."""
    return [step.replace("~1", "/").replace("~0", "~") for step in pointer.split("/")[1:]]
