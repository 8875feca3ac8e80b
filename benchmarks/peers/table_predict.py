"""What a user would write to apply that model: table_predict.py FILE OUT"""

import sys

import joblib
import pandas as pd

model, frame = joblib.load("model.joblib"), pd.read_csv(sys.argv[1])
p = model.predict_proba(frame)
frame["predicted"] = model.classes_[p.argmax(1)]
frame[[f"p_{name}" for name in model.classes_]] = p
frame.to_csv(sys.argv[2], index=False)
