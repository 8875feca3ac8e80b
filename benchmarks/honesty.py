"""Whether printed intervals and prediction sets hold on fresh rows, by simulation.

python benchmarks/honesty.py [--seeds 200]
"""

import argparse
import sys
import warnings
from pathlib import Path

import numpy as np
from harness import header, row

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from populations import POPULATIONS, trial


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("populations", nargs="*")
    parser.add_argument("--seeds", type=int, default=200)
    args = parser.parse_args()
    warnings.filterwarnings("ignore", ".*may be predicted badly")
    header(
        "Input",
        "Printed accuracy",
        "True",
        "The 95% interval holds it",
        "90% sets cover each class",
    )
    for population in POPULATIONS:
        if population.__name__ in args.populations or not args.populations:
            means = np.nanmean([trial(population, seed) for seed in range(args.seeds)], axis=0)
            shares = [f"{mean:.1%}" for mean in means]
            row(population.__name__, *shares[:3], ", ".join(shares[3:]))


if __name__ == "__main__":
    main()
