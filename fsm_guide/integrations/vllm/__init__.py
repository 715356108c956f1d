"""The vLLM plugin, which `fsm_guide_vllm.py` installs if FSM_GUIDE_VLLM=1."""
