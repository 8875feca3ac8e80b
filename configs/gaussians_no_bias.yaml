# gaussians.yaml without a bias. Every boundary must then pass through the origin, and
# about 89% is the best that any weights can do: compare the two boundary.png files.
data: gaussians
bias: false
test_size: 0.25
standardize: false
solver: sgd
batch_size: 1
lr: 0.05
epochs: 10
tol: 0.001
log_every: 1
