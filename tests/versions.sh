#!/bin/sh
# Usage: versions.sh PYTHON RESOLUTION. Installs the package as a user would, with the lowest or the
# highest versions that it declares, and runs the tests that need no model.
set -eu
cd "$(dirname "$0")/.."
uv=${UV:-uv}
home=$(mktemp -d)
trap 'rm -rf "$home"' EXIT
python=$home/bin/python

"$uv" venv --quiet --python "$1" "$home"
"$uv" pip compile --quiet --python "$python" --resolution "$2" --only-binary numpy --no-deps \
    --no-header --no-annotate --extra tokenizers pyproject.toml | tee "$home/pins.txt"
"$uv" pip install --quiet --python "$python" --overrides "$home/pins.txt" --editable ".[test]"
"$python" -m fsm_guide warm-up
"$python" -m pytest --numprocesses auto --maxprocesses 4 -m "not model" -q
