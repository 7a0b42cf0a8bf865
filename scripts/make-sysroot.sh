#!/bin/sh
# Unpacks Debian's arm64 builds of Ferrule's libraries into build/sysroot, for the preset aarch64. It needs no root.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)/build/sysroot
[ ! -e "$root/ready" ] || exit 0

state=$root/apt
mkdir -p "$state/lists/partial" "$state/archives/partial"
touch "$state/status"
apt() {
  apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)" \
    -o Debug::NoLocking=1 -o Dir::State::lists="$state/lists" -o Dir::State::status="$state/status" \
    -o Dir::Cache="$state" "$@"
}
apt update
apt install --download-only --no-install-recommends libhwy-dev libflatbuffers-dev libprotozero-dev libfmt-dev \
  nlohmann-json3-dev libxxhash-dev libzip-dev libcli11-dev libsndfile1-dev libxnnpack-dev libpthreadpool-dev \
  libcpp-httplib-dev zlib1g-dev libgtest-dev libgmock-dev
for package in "$state"/archives/*.deb; do dpkg-deb --extract "$package" "$root"; done
rm -r "$state"

# Links to absolute paths would lead out of it.
find "$root" -type l -lname '/*' | while read -r link; do
  ln -sfnr "$root$(readlink "$link")" "$link"
done
touch "$root/ready"
