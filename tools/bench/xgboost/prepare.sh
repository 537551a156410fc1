#!/usr/bin/env bash
# Installs the stock XGBoost wheel in DIR/stock, and a slim copy of its library for a Hopper GPU beside train.py.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "${1:?usage: prepare DIR}"
cd "$1"

[[ -d stock ]] || python3 -m pip install -q --no-deps --only-binary=:all: --platform manylinux2014_x86_64 \
  --target stock xgboost==1.7.6
mkdir -p xgboost
cp -r stock/xgboost/lib xgboost/
cp -r stock/xgboost.libs "$here/train.py" .
python3 "$here/../llama/blank_sass.py" xgboost/lib/libxgboost.so
