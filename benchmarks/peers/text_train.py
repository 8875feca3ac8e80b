"""What a user would write to train on messages: text_train.py TRAIN TEST"""

import sys

import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegressionCV
from sklearn.pipeline import make_pipeline

train, test = map(pd.read_csv, sys.argv[1:3])
search = LogisticRegressionCV(
    scoring="neg_log_loss", max_iter=1000, l1_ratios=(0,), use_legacy_attributes=False
)
model = make_pipeline(TfidfVectorizer(), search).fit(train.text, train.category)
print(f"Test accuracy: {model.score(test.text, test.category):.2%}")
