"""The backtest that people write by hand: pandas, one `predict` call, and a loop for the bias."""

import sys

import joblib
import numpy as np
import pandas as pd

WEIGHT, HALF_WIDTH = 0.5, 0.5

model_file, data_file, lab_file, out_file = sys.argv[1:]
data, lab = pd.read_csv(data_file), pd.read_csv(lab_file)
raw = joblib.load(model_file).predict(data.drop(columns="time").to_numpy(np.float32))

# ISO times sort as text, so they are never parsed, and the loop runs over results instead of rows.
drawn, reported = (data["time"].searchsorted(lab[column]) for column in ("time", "reported"))
levels = [0.0]
for residual in (lab["y"].to_numpy() - raw[drawn]).tolist():
    levels.append(levels[-1] + WEIGHT * (residual - levels[-1]))
bias = np.repeat(levels, np.diff([0, *reported, len(raw)]))

value = raw + bias
out = {"time": data["time"], "sensor": "y", "asset": "default", "batch": "", "value": value}
out |= {"lower": value - HALF_WIDTH, "upper": value + HALF_WIDTH, "raw": raw, "bias": bias}
pd.DataFrame(out | {"status": "good", "reason": "", "model": "v1"}).to_csv(out_file, index=False)
