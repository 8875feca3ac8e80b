"""What a user would write to train on a table: table_train.py FILE TARGET"""

import sys

import joblib
import matplotlib.pyplot as plt
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import ConfusionMatrixDisplay, classification_report, log_loss
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

X = pd.read_csv(sys.argv[1])
y = X.pop(sys.argv[2])
X, X_test, y, y_test = train_test_split(X, y, test_size=0.3, random_state=42, stratify=y)
columns = make_column_transformer(
    (
        make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()),
        make_column_selector(dtype_include="number"),
    ),
    (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude="number")),
)
search = LogisticRegressionCV(
    scoring="neg_log_loss",
    max_iter=1000,
    l1_ratios=(0,),
)
model = make_pipeline(columns, search).fit(X, y)
joblib.dump(model, "model.joblib")
p = model.predict_proba(X_test)
predicted = model.classes_[p.argmax(1)]
print(classification_report(y_test, predicted), log_loss(y_test, p))
pd.DataFrame(p, columns=model.classes_).assign(predicted=predicted).to_csv("predictions.csv")
ConfusionMatrixDisplay.from_predictions(y_test, predicted)
plt.savefig("confusion.png")
