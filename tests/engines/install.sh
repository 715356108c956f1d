#!/bin/sh
# Usage: install.sh ENGINE FOLDER. Sets up an engine for the CPU, in an environment of its own.
set -eu
engine=$1
home=$2
here=$(cd "$(dirname "$0")" && pwd)
env=$home/$engine
python=$env/bin/python

stamp=$(cat "$0" "$here/../../pyproject.toml" "$here/requirements/common.txt" \
    "$here/requirements/$engine"*.txt | cksum)$here
[ "$(cat "$env/.installed" 2>/dev/null)" = "$stamp" ] && exit

conda() { [ -x "$python" ] || micromamba create --quiet --yes --prefix "$env" -c conda-forge "$@"; }
venv() { [ -x "$python" ] || "${PYTHON:-python3}" -m venv "$env"; }
install() { "$home/uv/bin/uv" pip install --quiet --python "$python" "$@"; }

if [ ! -x "$home/uv/bin/uv" ]; then
    "${PYTHON:-python3}" -m venv "$home/uv"
    "$home/uv/bin/pip" install --quiet uv
fi

echo "Installing $engine into $env"
case $engine in
sglang) conda python=3.11 'pytorch=*=cpu*' 'torchvision=*=cpu*' ;;
vllm | serve) venv && "$python" -m pip install --quiet torch==2.13.0 ;;
llama_cpp) conda python=3.11 llama-cpp-python=0.3.16 'llama.cpp=*=cpu*' 'pytorch=*=cpu*' ;;
mlx) venv ;;
esac
[ "$engine" = serve ] && extra='[serve]' || extra=
install -r "$here/requirements/common.txt" -r "$here/requirements/$engine.txt" -e "$here/../..$extra"
# The servers themselves ask for CUDA packages, which a CPU has no use for.
if [ -f "$here/requirements/$engine-no-deps.txt" ]; then
    install --no-deps -r "$here/requirements/$engine-no-deps.txt"
fi
echo "$stamp" >"$env/.installed"
