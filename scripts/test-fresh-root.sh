#!/bin/sh
# Runs the README's two commands in a clone of HEAD, inside a minimal Debian 12 that debootstrap makes. It needs root.
set -eu
cd "$(dirname "$0")/.."
root=$PWD/build/root

mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Codename: bookworm' | head -n 1)
rm -rf "$root"
# shellcheck disable=SC2086
debootstrap --variant=minbase --include=make bookworm "$root" $mirror
git clone --quiet . "$root/ferrule"

# The root reaches packages and models the way that this machine does.
for file in /etc/hosts /etc/resolv.conf /etc/pip.conf /usr/local/share/ca-certificates; do
  [ ! -e "$file" ] || cp --recursive --dereference --parents "$file" "$root"
done
apt-config dump Acquire | grep -E 'Proxy|Check-' >"$root/etc/apt/apt.conf.d/99host" || true
if [ -n "${FERRULE_MODELS:-}" ]; then
  cp -r "$FERRULE_MODELS" "$root/models"
  export FERRULE_MODELS=/models
fi

# The mounts end with their namespace.
unshare --mount --propagation private sh -ec '
  mount -t proc proc "$1/proc"
  mount --rbind /sys "$1/sys"
  mount --rbind /dev "$1/dev"
  exec env -u PYTHONPATH HOME=/root PATH=/usr/sbin:/usr/bin:/sbin:/bin chroot "$1" \
    sh -ec "cd /ferrule; make demo; make test"' sh "$root"
