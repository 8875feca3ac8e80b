# Three clouds of points in the plane, learnt one row at a time.
data: gaussians
test_size: 0.25
standardize: false
solver: sgd
batch_size: 1
lr: 0.05
epochs: 10
tol: 0.001 # stop early if the weights move less than this in an epoch
log_every: 1
