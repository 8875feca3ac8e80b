# A table of your own, step by step: python train.py --config configs/table.yaml

# 1. Read. The path is relative to this file. These customers are made up.
data: ../examples/customers.csv
target: plan

# 2. Choose features. Without this line, every usable column is taken.
features: [age, monthly_gb, devices, region, student]

# 3. Split 75/25, with the same shares of the plans on both sides.
test_size: 0.25

# 4. Scale each number by its mean and deviation in the training rows.
standardize: true

# 5. Train to the optimum, with the penalty that cross-validation prefers.
solver: newton
C: auto

# 6. Evaluate on the test rows. Odds ratios compare each plan with this one.
reference: basic

# 7. Plot. Open report.html in the run's folder to see it all.
plots: true
