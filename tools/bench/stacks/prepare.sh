#!/usr/bin/env bash
# Installs a stock stack under DIR/stock, and a slim copy for a Hopper GPU as DIR/NAME. It needs micromamba and no GPU.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
name=${2:?usage: prepare.sh DIR flash|torch|keras}
mkdir -p "$1/stock"
cd "$1"

create() { CONDA_OVERRIDE_CUDA=11.2 micromamba create -y -q -p "$PWD/stock/$name" -c conda-forge python=3.9 cudatoolkit=11.2 "$@"; }

[[ -d stock/$name ]] || case $name in
  keras)
    create cudnn=8.1.0.77 pip
    stock/keras/bin/python -m pip install -q tensorflow==2.6.5 keras==2.6.0 'protobuf<3.20'
    ;;
  torch) create 'pytorch=1.11.0=cuda112*' ;;
  flash)
    python3 -m pip download -q --no-deps --only-binary=:all: --platform manylinux_2_28_x86_64 --python-version 3.12 vllm==0.36.0
    unzip -qoj vllm-*.whl '*_vllm_fa2_C.abi3.so' -d stock/flash
    rm vllm-*.whl
    ;;
  *) echo "There is no stack called $name" >&2 && exit 2 ;;
esac
rm -rf "$name"
cp -a "stock/$name" "$name"
find "$name" -name '*.so*' -type f -size +10M -exec python3 "$here/../llama/blank_sass.py" {} \;
