"""What a user would write to train on messages: text_train.py TRAIN TEST [pieces]"""

import sys

import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegressionCV
from sklearn.pipeline import make_pipeline, make_union

train, test = map(pd.read_csv, sys.argv[1:3])
tokens = TfidfVectorizer()
if sys.argv[3:]:  # about the features that train.py makes
    shared = {"min_df": 5, "sublinear_tf": True}
    tokens = make_union(
        TfidfVectorizer(ngram_range=(1, 2), **shared),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4), **shared),
    )
search = LogisticRegressionCV(scoring="neg_log_loss", max_iter=1000, l1_ratios=(0,))
model = make_pipeline(tokens, search).fit(train.text, train.category)
print(f"Test accuracy: {(model.predict(test.text) == test.category).mean():.2%}")
