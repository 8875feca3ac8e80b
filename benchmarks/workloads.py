"""The benchmark's data: bundled, generated from fixed seeds, or read from paths that you give."""

import gzip
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse
from sklearn import datasets
from sklearn.feature_extraction.text import TfidfTransformer, TfidfVectorizer
from sklearn.preprocessing import StandardScaler

Data = tuple[Any, np.ndarray]
FASHION = Path("/usr/share/datasets/fashion-mnist")


def draw_labels(logits: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return (logits + rng.gumbel(size=logits.shape)).argmax(1)


def correlated(n: int, d: int, k: int, seed: int = 0) -> Data:
    """Features that share a few factors, with labels drawn from a softmax model."""
    rng = np.random.default_rng(seed)
    factors = max(2, d // 6)
    X = rng.standard_normal((n, factors)) @ rng.standard_normal((factors, d))
    X += 0.4 * rng.standard_normal((n, d))
    X /= X.std(0)
    return X, draw_labels(X @ rng.standard_normal((d, k)) * (3 / d**0.5), rng)


def embeddings(n: int, d: int, k: int, seed: int = 0, out: np.ndarray | None = None) -> Data:
    """Overlapping clusters with a power-law spectrum, in float32. `out` may be a mapped file."""
    rng = np.random.default_rng(seed)
    y = rng.integers(k, size=n)
    centres = rng.standard_normal((k, d), np.float32) * (3.5 / d**0.5)
    mix = np.linalg.qr(rng.standard_normal((d, d)))[0] * np.arange(1, d + 1)[:, None] ** -0.7
    X = np.empty((n, d), np.float32) if out is None else out
    for start in range(0, n, 50_000):
        points = centres[y[start : start + 50_000]]
        points += rng.standard_normal(points.shape, np.float32)
        X[start : start + 50_000] = points @ mix.astype(np.float32)
    return X, y


def text(n: int, d: int, k: int, seed: int = 0) -> Data:
    """TF-IDF of documents of 120 words: Zipf's law, with a few words that follow the topic."""
    rng = np.random.default_rng(seed)
    y = rng.integers(k, size=n)
    zipf = 1 / (np.arange(d) + 10)
    words = rng.choice(d, size=(n, 120), p=zipf / zipf.sum())
    topics = rng.integers(100, d // 5, size=(k, 400))
    on_topic = topics[y[:, None], rng.integers(400, size=words.shape)]
    words = np.where(rng.random(words.shape) < 0.03, on_topic, words)
    documents = np.repeat(np.arange(n, dtype=np.int32), 120)
    counts = sparse.csr_array(
        (np.ones(words.size), (documents, words.ravel().astype(np.int32))), (n, d)
    )
    return TfidfTransformer().fit_transform(counts), y


def heavy_tails(n: int, d: int, k: int, seed: int = 0) -> Data:
    """Correlated features times a heavy-tailed factor for each cell, as amounts of money are."""
    rng = np.random.default_rng(seed)
    X = correlated(n, d, 2, seed)[0] * rng.lognormal(0, 1, (n, d))
    return X, draw_labels(X @ rng.standard_normal((d, k)) * (1.5 / d**0.5), rng)


def rare_classes(n: int, d: int, k: int, seed: int = 0) -> Data:
    """Each class is about half as common as the one before it."""
    rng = np.random.default_rng(seed)
    X = correlated(n, d, 2, seed)[0]
    y = draw_labels(X @ rng.standard_normal((d, k)) * (1.5 / d**0.5) - np.arange(k), rng)
    y[: 10 * k] = np.arange(10 * k) % k
    return X, y


def one_hot(n: int, levels: list[int], k: int, seed: int = 0) -> Data:
    """Categories with levels of unequal frequency, beside ten numbers."""
    rng = np.random.default_rng(seed)
    codes = [np.minimum(rng.geometric(3 / (size + 3), n), size) - 1 for size in levels]
    indicators = [np.eye(size)[column] for size, column in zip(levels, codes, strict=True)]
    X = np.hstack([correlated(n, 10, 2, seed)[0], *indicators])
    return X, draw_labels(X @ rng.standard_normal((X.shape[1], k)) * 0.5, rng)


def sentences(path: Path) -> Data:
    """TF-IDF of the words and word pairs in a CSV file's first column; its last has the labels."""
    frame = pd.read_csv(path)
    X = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True).fit_transform(frame.iloc[:, 0])
    return X, frame.iloc[:, -1].factorize(sort=True)[0]


def mixed_table(n: int, longest: int = 30, seed: int = 0) -> pl.DataFrame:
    """40 correlated numbers on different scales, five with gaps; 10 categories; five classes."""
    rng = np.random.default_rng(seed)
    X = correlated(n, 40, 2, seed)[0]
    logits = X @ rng.standard_normal((40, 5)) * 0.3
    X[:, :5][rng.random((n, 5)) < 0.05] = np.nan
    X = (X * 10.0 ** (np.arange(40) % 4) + np.arange(40)).round(3)
    columns = {f"x{j}": pl.Series(X[:, j], nan_to_null=True) for j in range(40)}
    for j, size in enumerate([2, 3, 3, 4, 5, 6, 8, 10, 15, longest]):
        codes = rng.integers(size, size=n)
        logits += 0.5 * rng.standard_normal((size, 5))[codes]
        columns[f"c{j}"] = pl.Series([f"level_{level}" for level in range(size)]).gather(codes)
    return pl.DataFrame(
        columns | {"label": pl.Series(list("ABCDE")).gather(draw_labels(logits, rng))}
    )


def mlbench(name: str, label: str) -> Data:
    """A data set of R's mlbench (Debian: r-cran-mlbench)."""
    with tempfile.TemporaryDirectory() as folder:
        script = f'data({name}, package="mlbench"); write.csv({name}, "d.csv", row.names=FALSE)'
        subprocess.run(["Rscript", "-e", script], cwd=folder, check=True)
        frame = pd.read_csv(Path(folder, "d.csv"))
    return frame.drop(columns=label).to_numpy(float), frame[label].factorize(sort=True)[0]


def fashion(folder: Path = FASHION) -> Data:
    def read(name: str, header: int) -> np.ndarray:
        return np.frombuffer(gzip.decompress((folder / name).read_bytes()), np.uint8, offset=header)

    images = read("train-images-idx3-ubyte.gz", 16).reshape(-1, 784)
    return images.astype(np.float32), read("train-labels-idx1-ubyte.gz", 8).astype(int)


WORKLOADS: dict[str, Callable[..., Data]] = {
    "wine": lambda: datasets.load_wine(return_X_y=True),
    "cancer": lambda: datasets.load_breast_cancer(return_X_y=True),
    "vehicle": lambda: mlbench("Vehicle", "Class"),
    "digits": lambda: datasets.load_digits(return_X_y=True),
    "dna": lambda: mlbench("DNA", "Class"),
    "satellite": lambda: mlbench("Satellite", "classes"),
    "letter": lambda: mlbench("LetterRecognition", "lettr"),
    "shuttle": lambda: mlbench("Shuttle", "Class"),
    "correlated": lambda: correlated(500_000, 54, 7),
    "binary": lambda: correlated(200_000, 200, 2),
    "wide": lambda: correlated(500, 10_000, 5),
    "short": lambda: correlated(300, 3000, 3),
    "heavy-tails": lambda: heavy_tails(40_000, 60, 5),
    "rare-classes": lambda: rare_classes(30_000, 80, 10),
    "one-hot": lambda: one_hot(25_000, [3, 5, 8, 12, 30, 50, 100], 4),
    "embeddings-5000": lambda: embeddings(5000, 768, 10),
    "embeddings": lambda: embeddings(30_000, 384, 100),
    "1000-classes": lambda: embeddings(30_000, 64, 1000),
    "fashion": fashion,
    "text": lambda: text(50_000, 100_000, 20),
}


def load(name: str, fashion_folder: Path = FASHION) -> Data:
    """A workload, or the path of a CSV file of sentences. Dense features come standardised."""
    if name.endswith(".csv"):
        return sentences(Path(name))
    X, y = fashion(fashion_folder) if name == "fashion" else WORKLOADS[name]()
    return X if sparse.issparse(X) else np.ascontiguousarray(StandardScaler().fit_transform(X)), y
