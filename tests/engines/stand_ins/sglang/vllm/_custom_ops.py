"""On a CPU, SGLang imports this from vLLM, and does not call it."""

rotary_embedding = None
