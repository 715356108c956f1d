"""`fsm-guide warm-up`: compile the kernels now, so that no later process has to."""

import contextlib

from fsm_guide import warm_up
from fsm_guide.cli.reporting import fail, reporting


def warm_up_command() -> None:
    """Compile the kernels and store them, as in the last step of building an image."""
    with reporting():
        if not warm_up.can_store():
            fail("no folder for kernels is writable. Set NUMBA_CACHE_DIR to one, now and later.")
        warm_up.warm_up()
        with contextlib.suppress(ImportError):
            warm_up.warm_transformers()
    print("The kernels are ready.")
