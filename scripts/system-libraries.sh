#!/bin/sh
# Install what Qt and OpenGL need on Linux, and any further Debian packages given as arguments.
# Where that takes a password or another package manager, name what is missing instead.
set -eu
[ "$(uname)" = Linux ] || exit 0

packages="libdbus-1-3 libegl1 libfontconfig1 libgl1 libgl1-mesa-dri libglib2.0-0 libx11-xcb1
libxcb-cursor0 libxcb-icccm4 libxcb-image0 libxcb-keysyms1 libxcb-randr0 libxcb-render-util0
libxcb-shape0 libxcb-xinerama0 libxcb-xkb1 libxkbcommon-x11-0 fonts-dejavu-core $*"

if ! command -v apt-get >/dev/null; then
    echo "If Qt does not start, install this system's equivalents of:" $packages >&2
    exit 0
fi

# A renamed package, such as libglib2.0-0t64, provides its old name.
installed=$(dpkg-query -W -f '${db:Status-Status} ${Package} ${Provides}\n' | grep '^installed' | tr ' ,' '\n\n')
missing=""
for package in $packages; do
    echo "$installed" | grep -qxF "$package" || missing="$missing $package"
done
[ -n "$missing" ] || exit 0

[ "$(id -u)" = 0 ] && as_root="" || as_root="sudo -n"
echo "Installing system packages:$missing" >&2
$as_root apt-get update -qq || true  # one unreachable source need not stop the install
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $missing ||
    echo "Could not install them. If Qt does not start, run: sudo apt-get install$missing" >&2
