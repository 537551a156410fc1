"""Trains a few trees on seeded random data through XGBoost's C API, and predicts with them.

Usage: train.py LIBRARY [NAME=VALUE...], where each pair is a parameter of XGBoost's. Prints the seconds since
$STARTED_AT and a hash of the predictions, for start.py.
"""

import ctypes
import hashlib
import json
import os
import sys
import time
from ctypes import byref, c_char_p, c_float, c_uint64, c_void_p

import numpy as np

STARTED_AT = float(os.environ.get("STARTED_AT", time.time()))
ROWS, COLUMNS, ROUNDS = 50000, 32, 10
PARAMETERS = {"tree_method": "gpu_hist", "objective": "binary:logistic", "max_depth": "6", "nthread": "4"}

library = ctypes.CDLL(sys.argv[1])
library.XGBGetLastError.restype = c_char_p


def call(name: str, *arguments: object) -> None:
    if getattr(library, name)(*arguments) != 0:
        sys.exit(f"{name}: {library.XGBGetLastError().decode()}")


features = np.random.RandomState(0).randn(ROWS, COLUMNS).astype("float32")
labels = (features[:, 0] * features[:, 1] + features[:, 2] > 0).astype("float32")
matrix, booster = c_void_p(), c_void_p()
call("XGDMatrixCreateFromMat", features.ctypes, c_uint64(ROWS), c_uint64(COLUMNS), c_float(np.nan), byref(matrix))
call("XGDMatrixSetFloatInfo", matrix, b"label", labels.ctypes, c_uint64(ROWS))
call("XGBoosterCreate", byref(matrix), c_uint64(1), byref(booster))
for name, value in (PARAMETERS | dict(pair.split("=") for pair in sys.argv[2:])).items():
    call("XGBoosterSetParam", booster, name.encode(), value.encode())

for iteration in range(ROUNDS):
    call("XGBoosterUpdateOneIter", booster, iteration, matrix)
    call(
        "XGBoosterEvalOneIter",
        booster,
        iteration,
        byref(matrix),
        byref(c_char_p(b"train")),
        c_uint64(1),
        byref(c_char_p()),
    )

count, predictions = c_uint64(), c_void_p()
call("XGBoosterPredict", booster, matrix, 0, 0, 0, byref(count), byref(predictions))
digest = hashlib.md5(ctypes.string_at(predictions, count.value * ctypes.sizeof(c_float))).hexdigest()[:12]
print(json.dumps({"first_token": time.time() - STARTED_AT, "logits": digest}))
