#!/bin/sh
# Run a command that opens Qt windows: on a virtual display if this is Linux without a real one.
set -eu
scripts=$(dirname "$0")

if [ "$(uname)" != Linux ] || [ -n "${DISPLAY:-}${WAYLAND_DISPLAY:-}" ]; then
    sh "$scripts/system-libraries.sh"
    exec "$@"
fi

sh "$scripts/system-libraries.sh" xvfb xauth
if ! command -v xvfb-run >/dev/null; then
    echo "There is no display and no Xvfb, so the tests of napari's window are skipped." >&2
    exec "$@"
fi
exec xvfb-run --auto-servernum --server-args="-screen 0 1600x1000x24" "$@"
