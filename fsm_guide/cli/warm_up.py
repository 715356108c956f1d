"""`fsm-guide warm-up`: compile the kernels now, so that no later process has to."""

from fsm_guide.cli.reporting import fail
from fsm_guide.native import files, library


def warm_up_command() -> None:
    """Compile the kernels and store them, as in the last step of building an image."""
    library.load()
    if files.find("fsm_guide") is None:
        fail("no folder for kernels is writable. Set NUMBA_CACHE_DIR to one, now and later.")
    print("The kernels are ready.")
