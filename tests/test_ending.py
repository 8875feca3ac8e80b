"""Nothing is lost to another writer, a signal, a closed pipe or a full disk."""

import json
import os
import signal
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from conftest import ROOT

from softmax_regression.base.errors import UserError
from softmax_regression.base.files import run_folder
from softmax_regression.tables.write import write_table

resource = pytest.importorskip("resource", reason="signals and permissions are POSIX's")

ROWS = pl.DataFrame({"x": np.random.default_rng(0).random(20_000)})
SUFFIXES = pytest.mark.parametrize("suffix", [".csv", ".parquet"])


def start(script, *arguments, **options):
    command = [sys.executable, ROOT / script, *map(str, arguments)]
    buffered = os.environ | {"PYTHONUNBUFFERED": ""}
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=buffered, **options)


@SUFFIXES
def test_of_two_writers_the_later_is_refused(tmp_path, suffix):
    out = tmp_path / f"out{suffix}"

    def overtaken():
        out.write_text("the other's")
        yield ROWS

    with pytest.raises(UserError, match="--overwrite"):
        write_table(overtaken(), out, overwrite=False)
    assert out.read_text() == "the other's" and list(tmp_path.iterdir()) == [out]


@SUFFIXES
@pytest.mark.parametrize("mode", [0o600, 0o440, 0o664])
def test_overwriting_keeps_permissions_and_links(tmp_path, suffix, mode):
    out, link = tmp_path / f"out{suffix}", tmp_path / f"link{suffix}"
    out.touch()
    out.chmod(mode)
    link.symlink_to(out)

    def watched():
        yield ROWS
        assert not any(hidden.stat().st_mode & 0o077 for hidden in tmp_path.glob(".*"))

    write_table(watched(), link)
    assert out.stat().st_mode & 0o777 == mode and out.stat().st_size and link.is_symlink()


@SUFFIXES
def test_a_full_disk_is_one_line_and_keeps_the_old_file(tmp_path, suffix):
    out, before = tmp_path / f"out{suffix}", resource.getrlimit(resource.RLIMIT_FSIZE)
    out.write_text("old")
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, before[1]))
    try:
        with pytest.raises(UserError, match=rf"^cannot write \S+out\{suffix}: File too large.*$"):
            write_table([ROWS], out)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert out.read_text() == "old" and list(tmp_path.iterdir()) == [out]


def test_a_killed_runs_folder_is_free_again_unless_it_holds_a_result(tmp_path):
    code = """
import sys, pathlib
from softmax_regression.base.files import run_folder, whole
with run_folder(pathlib.Path(sys.argv[1]), "") as folder, whole(folder / "model.safetensors"):
    print(flush=True)
    input()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, tmp_path], cwd=ROOT, **pipes) as other:
        other.stdout.readline()
        with pytest.raises(UserError, match="another run"), run_folder(tmp_path, ""):
            pass
        other.kill()
    assert len(list(tmp_path.iterdir())) == 2
    with run_folder(tmp_path, "") as folder:
        (folder / "model.safetensors").touch()
    assert os.listdir(tmp_path) == ["model.safetensors"]
    (tmp_path / ".running").touch()
    with pytest.raises(UserError, match="not a new or empty"), run_folder(tmp_path, ""):
        pass


def test_sigterm_and_a_closed_pipe_keep_the_finished_epochs_and_the_report(tmp_path):
    flags = ["--epochs", 10**7, "--log_every", 1, "--plots", "false", "--out", tmp_path]
    with start("train.py", *flags, stderr=subprocess.STDOUT) as run:
        next(line for line in run.stdout if line.startswith("epoch   3"))
        run.stdout.close()  # as `| head` does
        run.send_signal(signal.SIGTERM)
    assert run.returncode == 143 and not list(tmp_path.glob(".*"))
    assert json.loads((tmp_path / "metrics.json").read_text())["interrupted"]
    assert pl.read_csv(tmp_path / "history.csv").height >= 3 and (tmp_path / "report.html").exists()


def test_predicting_stops_quietly_when_its_reader_leaves(tmp_path):
    rows = pl.read_csv(ROOT / "examples/customers.csv")
    pl.concat([rows] * 20).write_csv(tmp_path / "new.csv")
    files = ROOT / "tests/format-1", tmp_path / "new.csv"
    with start("predict.py", *files, stderr=subprocess.PIPE) as run:
        run.stdout.readline()
        run.stdout.close()
        assert run.stderr.read() == ""
    assert run.returncode == 141
