# The default recipe: full-batch Adam on scikit-learn's Wine data.
data: wine
test_size: 0.3
stratify: false
epochs: 200
lr: 0.01
