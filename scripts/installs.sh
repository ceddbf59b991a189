#!/bin/sh
# Install the last commit as a wheel, an sdist and a git URL, and use each in napari: with PyQt6
# and with PySide6, on the oldest and the newest dependencies that pyproject.toml allows.
# It needs uv, which finds or fetches Python, and a display.
set -eu
checkout=$(cd "$(dirname "$0")/.." && pwd)
temporary_directory=$(mktemp -d)
trap 'rm -rf "$temporary_directory"' EXIT
cd "$temporary_directory"
export VIRTUAL_ENV="$temporary_directory/env" NAPARI_CONFIG="$temporary_directory/settings.yaml"

git clone --quiet "$checkout" clone
uv build --quiet --out-dir dist clone
uv tool run --quiet twine check --strict dist/*

check_installs() {  # arguments: uv's resolution strategy, a Qt binding, and its minimum version
    uv venv --quiet --clear --python "$(cat clone/.python-version)" env
    uv pip install --quiet --only-binary :all: --resolution "$1" \
        -r clone/pyproject.toml "napari[$2]" "$2>=$3"
    for source in dist/*.whl dist/*.tar.gz "git+file://$temporary_directory/clone"; do
        uv pip install --quiet --reinstall-package napari-laplacian "$source"
        printf '%s: ' "$source"
        uv run --no-project python -X faulthandler clone/scripts/first_run.py
    done
}

# PySide6 supports Python 3.14 from 6.10.1.
for binding in "pyqt6 6.8" "pyside6 6.10.1"; do
    check_installs lowest-direct $binding
    check_installs highest $binding
done
