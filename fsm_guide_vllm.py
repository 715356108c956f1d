"""The plugin that makes fsm_guide vLLM's structured-output backend, if FSM_GUIDE_VLLM=1.

Every vLLM process in the environment loads this file. It lies outside the package so that,
without the variable, none of them imports the package.
"""

import os

_VERSIONS = "0.36.0"  # Those that tests/engines has passed with.


def register() -> None:
    """vLLM only logs a failure to import a plugin, but a failure in here stops its start."""
    switch = os.environ.get("FSM_GUIDE_VLLM", "")
    if switch.lower() in ("", "0", "false"):
        return
    if switch.lower() not in ("1", "true"):
        raise ValueError(f"FSM_GUIDE_VLLM is {switch!r}, but must be 1 or 0")
    try:
        from fsm_guide.integrations.vllm.backend import install

        install()
    except (ImportError, AttributeError, TypeError) as error:
        raise RuntimeError(
            f"fsm_guide cannot be the backend of this vLLM ({error}). It works with vLLM "
            f"{_VERSIONS}. Install that version, or unset FSM_GUIDE_VLLM."
        ) from error
