#!/bin/sh
# Installs those of the named Debian packages that are missing.
set -eu

if ! command -v dpkg-query > /dev/null; then
    echo "This is not Debian or Ubuntu. Install the equivalents of these yourself: $*" >&2
    exit 0
fi

missing=
for package in "$@"; do
    [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2> /dev/null)" = installed ] ||
        missing="$missing $package"
done
[ -n "$missing" ] || exit 0

sudo=
[ "$(id -u)" = 0 ] || sudo=sudo
apt="$sudo env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300"
# A machine that is thrown away after the run needs no file synced to its disk.
[ -z "${CI:-}" ] || apt="$apt -o Dpkg::Options::=--force-unsafe-io"
echo "Installing$missing"
# An unrelated source that cannot be reached is no reason to stop.
$apt update || true
$apt install -y --no-install-recommends $missing > /dev/null
