#!/bin/sh
# Usage: run.sh ENGINE FOLDER [PYTEST_ARGUMENT...]. Tests one engine that install.sh has set up.
#        run.sh ENGINE FOLDER --measure [JOB...]. Prints what drafts save in it.
set -eu
engine=$1
ENGINES_HOME=$2
shift 2
python=$ENGINES_HOME/$engine/bin/python
cd "$(dirname "$0")/../.."

export ENGINES_HOME HF_HUB_DISABLE_TELEMETRY=1 DO_NOT_TRACK=1 VLLM_NO_USAGE_STATS=1
# Without these, the servers open a socket to an outside host to learn their own address.
export VLLM_HOST_IP=127.0.0.1 SGLANG_HOST_IP=127.0.0.1 GLOO_SOCKET_IFNAME=lo NO_PROXY=127.0.0.1

ENGINES_MODEL=$("$python" -c 'from huggingface_hub import snapshot_download as get
print(get("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*.json", "*.txt", "*.safetensors"],
    ignore_patterns="*/*"))')
export ENGINES_MODEL HF_HUB_OFFLINE=1

# Only this environment has Triton and the mcp package, without which some of these tests skip.
[ "$engine" != vllm ] || [ $# != 0 ] ||
    "$python" -m pytest tests/runtime/test_triton_kernel.py tests/chat/test_nothing_is_dropped.py

# And only this one has LangChain's tools and the other APIs' SDKs.
[ "$engine" != serve ] || [ $# != 0 ] ||
    "$python" -m pytest tests/chat/test_calls.py tests/chat/test_other_apis.py

if [ "${1-}" = --measure ]; then
    shift
    set -- "$python" -m tests.engines.drafting "$engine" "$@"
else
    set -- "$python" -m pytest "tests/engines/test_$engine.py" "$@"
fi
case $engine in
sglang | vllm | serve)
    # A server runs where there is no network but loopback.
    [ "$(id -u)" = 0 ] && user= || user=--map-root-user
    exec unshare --net $user sh -c 'ip link set lo up && exec "$@"' sh "$@"
    ;;
*) exec "$@" ;;
esac
