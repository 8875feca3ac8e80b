"""Whether intervals, prediction sets and tests keep their promises, by simulation.

python benchmarks/honesty.py [scores] [inference] [--seeds 200]
"""

import argparse
import sys
import warnings
from pathlib import Path

import numpy as np
from harness import header, row

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import populations
import samples


def scores(seeds: int) -> None:
    warnings.filterwarnings("ignore", ".*may be predicted badly")
    header(
        "Input",
        "Printed accuracy",
        "True",
        "The 95% interval holds it",
        "90% sets cover each class",
    )
    for population in populations.POPULATIONS:
        means = np.mean([populations.trial(population, seed) for seed in range(seeds)], axis=0)
        shares = [f"{mean:.1%}" for mean in means]
        row(population.__name__, *shares[:3], ", ".join(shares[3:]))


def inference(seeds: int) -> None:
    header(
        "Sample",
        "An odds ratio's 95% interval holds",
        "An effect's",
        "A true null is rejected at 5%",
    )
    for sample in samples.SAMPLES:
        means = np.mean([samples.trial(sample, seed) for seed in range(5 * seeds)], axis=0)
        row(sample.__name__, *(f"{mean:.1%}" for mean in means))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parts = {part.__name__: part for part in (scores, inference)}
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--seeds", type=int, default=200, help="inference takes five times as many")
    args = parser.parse_args()
    for name in args.parts:
        parts[name](args.seeds)
