#!/bin/sh
# Makes an environment with torch and ExecuTorch: install-torch.sh FOLDER PYTHON
# Its Python has the version of PYTHON, so that one wheel of Ferrule serves both.
set -eu
folder=$1
requirements=$(dirname "$0")/requirements-torch.txt

pinned() { sed -n "s/^$1==//p" "$requirements"; }

if [ -x "$folder/bin/python" ]; then
  :
elif command -v micromamba >/dev/null; then
  # conda-forge has a build without CUDA's gigabytes.
  version=$("$2" -c 'import sys; print("%d.%d" % sys.version_info[:2])')
  micromamba create --yes --quiet --prefix "$folder" -c conda-forge "python=$version" pip \
    "pytorch=$(pinned torch)=cpu_mkl*" "torchvision=$(pinned torchvision)=cpu*"
else
  "$2" -m venv "$folder"
fi
"$folder/bin/python" -m pip install --quiet --requirement "$requirements"
