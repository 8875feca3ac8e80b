"""Every example in README.md and docs/ runs.

A page's python and shell blocks run in order, in one scratch folder and one namespace. A file or a
run that a page names, but does not make, gets a stand-in: the example customers, with any further
column that the page's flags and keywords name. `frame`, `X`, `y` and the like are defined.
"""

import ast
import re
import shlex
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from textwrap import dedent

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import ROOT, softmax_data

import predict
import train

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SCRIPTS = {"train.py": train, "softmax-train": train}
SCRIPTS |= {"predict.py": predict, "softmax-predict": predict}
SKIPPED = re.compile(r"^(make|torchrun)\b|^(\S+ ){1,3}install\b|-m venv|\bbenchmarks/")
COMMAND = re.compile(r"^(\$ )?(python3?|softmax-\w+|pip|make|torchrun|apt-get)\b", re.MULTILINE)
FILE = re.compile(r"(?<![\w./-])(outputs/[\w-]+|\w[\w/-]*\.(?:csv|parquet|xlsx|npy))\b")
STAND_IN_RUNS = {
    "outputs/wine-001": "--epochs 30",
    "outputs/customers-001": "--data examples/customers.csv --target plan --C 1",
}
ROLES = [
    "target",
    "group",
    "time",
    "weights",
    "text",
    "categorical",
    "baseline",
    "curves",
    "pairs",
    "features",
    "drop",
]


def blocks(text):
    """(language, code). A block that names none is shell if it has a command, and else output."""
    for _, language, code in re.findall(r"(?ms)^( *)```(\w*)\n(.*?)^\1```", text):
        code = dedent(code)
        is_shell = language in ("sh", "bash", "shell") or (not language and COMMAND.search(code))
        yield "shell" if is_shell else language, code


def commands(code):
    lines = (line.removeprefix("$ ") for line in code.replace("\\\n", " ").splitlines())
    return [words for line in lines if (words := shlex.split(line, comments=True))]


def settings_in(page_blocks):
    """Each setting's values, from all of a page's flags and keywords."""
    found = defaultdict(list)
    for language, code in page_blocks:
        for words in commands(code) if language == "shell" else []:
            name = None
            for word in words:
                if word.startswith("--"):
                    name = word[2:]
                else:
                    found[name].append(word)
        for call in ast.walk(ast.parse(code if language == "python" else "")):
            if isinstance(call, ast.Call) and getattr(call.func, "id", None) == "fit":
                given = [("target", own) for own in call.args[1:]]
                for name, value in given + [(own.arg, own.value) for own in call.keywords]:
                    if isinstance(value, ast.Dict):
                        found[name] += map("{0[0]}={0[1]}".format, ast.literal_eval(value).items())
                    else:
                        texts = (getattr(part, "value", None) for part in ast.walk(value))
                        found[name] += [text for text in texts if isinstance(text, str)]
    return found


def stand_in_table(settings):
    table, rng = pd.read_csv(ROOT / "examples/customers.csv"), np.random.default_rng(0)
    count, plans = len(table), table.plan.factorize()[0]
    words = np.array(["late parcel", "lost card", "wrong bill", "thank you", "please help"])
    made = {
        "target": lambda: table.plan,
        "group": lambda: rng.integers(count // 4, size=count),
        "time": lambda: table.joined,
        "weights": lambda: rng.integers(1, 4, count),
        "text": lambda: [" ".join([words[plan], *rng.choice(words, 4)]) for plan in plans],
        "categorical": lambda: rng.integers(3, size=count),
    }
    for role in ROLES:
        for value in settings[role]:
            names, _, level = value.partition("=")
            for name in set(names.split(":")) - {*table, "auto", "none"}:
                if level:
                    table[name] = rng.choice([level, "other", "third"], count)
                else:
                    table[name] = made.get(role, lambda: rng.normal(size=count).round(3))()
    for target in set(settings["target"]) - {"plan"}:
        classes = [name for name in settings["reference"] if name not in set(table.plan)]
        table[target] = table[target].replace(dict(zip(table.plan.unique(), classes, strict=False)))
    return table if "plan" in (settings["target"] or ["plan"]) else table.drop(columns="plan")


class Page:
    def __init__(self, text, monkeypatch):
        self.blocks, self.monkeypatch = list(blocks(text)), monkeypatch
        self.table, self.listed = stand_in_table(settings_in(self.blocks)), None
        self.X, self.y = X, y = softmax_data(200, 6, 3)
        self.variables = dict.fromkeys(["frame", "data_frame", "new"], self.table)
        self.variables |= {"X": X, "y": y, "groups": np.arange(len(y)) // 4}
        for own in ("examples", "configs"):
            shutil.copytree(ROOT / own, own)

    def run(self):
        """Returns how many blocks and commands ran."""
        ran = 0
        for language, code in self.blocks:
            if not torch.cuda.is_available():
                code = re.sub(r"(?<=device[ =])(\W?)cuda\b", r"\1cpu", code)
            if language == "csv":  # the page's own content for the next file that is missing
                self.listed = code
            elif language == "python":
                self.supply(re.sub(r"\.(save|export|to_\w+|write_\w+)\(.*|#.*", "", code))
                exec(compile(code, "example", "exec"), self.variables)
                ran += 1
            elif language == "shell":
                for words in commands(code):
                    if not SKIPPED.search(" ".join(words)):
                        self.supply(re.sub(r"(--out|--export|>) \S+", "", " ".join(words)))
                        self.command(words)
                        ran += 1
        return ran

    def supply(self, code):
        for path in map(Path, FILE.findall(code)):
            if path.exists():
                continue
            if path.parts[0] == "outputs":
                if flags := STAND_IN_RUNS.get("/".join(path.parts[:2])):
                    self.command(["train.py", *flags.split()])
            elif path.suffix == ".npy":
                np.save(path, self.y if path.stem in ("y", "labels") else self.X)
            elif path.stem == "costs":
                path.write_text(
                    self.listed or pd.crosstab(*[self.table.plan] * 2).eq(0).mul(1).to_csv()
                )
            else:
                kind = path.suffix[1:].replace("xlsx", "excel")
                getattr(self.table, f"to_{kind}")(path, index=False)

    def command(self, words):
        words = words[1:] if words[0] in ("python", "python3") and words[1] in SCRIPTS else words
        if script := SCRIPTS.get(words[0]):
            own = words[: next((at for at, w in enumerate(words) if w in ("|", ">")), None)]
            quick = ["--plots", "false"] * (script is train)  # the pictures have their own tests
            self.monkeypatch.setattr(sys, "argv", [*own, *quick])
            try:
                status = script.main()
            except SystemExit as stop:  # after --help
                status = stop.code
            assert not status, words
        else:
            program = sys.executable if words[0].startswith("python") else words[0]
            subprocess.run([program, *words[1:]], check=True)


@pytest.fixture
def run_page(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    return lambda text: Page(text, monkeypatch).run()


@pytest.mark.filterwarnings("ignore:.*may be predicted badly")
@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_the_examples_run(path, run_page):
    text = path.read_text("utf-8")
    has_examples = re.search(r"(?m)^ *(```python|python (train|predict)\.py)", text)
    assert run_page(text) >= bool(has_examples)


@pytest.mark.parametrize(
    ("block", "message"),
    [
        ("```\npython train.py --epoch 3\n```", "unknown option"),
        (
            "- In a list:\n  ```sh\n  softmax-predict outputs/other-001 new.csv\n  ```",
            "no saved model",
        ),
        (
            "```python\nimport softmax_regression\nsoftmax_regression.fit(frame, 'y', CC=1)\n```",
            "CC|'y'",
        ),
    ],
)
def test_a_wrong_example_fails(run_page, block, message):
    with pytest.raises(ValueError, match=message):
        run_page(block)


def test_stand_ins_have_the_columns_that_a_page_names(run_page):
    page = """
```
python train.py --data survey.csv --target party --group person --weights n \\
    --categorical zip --reference green --C 1 --test_size 0.3   # a comment
```
```python
from softmax_regression import fit

assert "green" in fit(frame, "party", time="day", drop=["note"], C=1).classes
```
"""
    assert run_page(page) == 2
