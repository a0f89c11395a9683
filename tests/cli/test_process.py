"""The command as a process of its own: terminals, pipes, signals, full disks and missing packages."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import fastclf

pytestmark = pytest.mark.skipif(os.name != "posix", reason="uses POSIX terminals, signals and limits")


def start(line, prelude="", **streams):
    code = f"{prelude}\nimport runpy; runpy.run_module('fastclf', run_name='__main__')"
    environment = os.environ | {"PYTHONPATH": str(Path(fastclf.__file__).parent.parent)}
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    return subprocess.Popen(
        [sys.executable, "-c", code, *line.split()], env=environment, text=True, **streams
    )


@pytest.fixture
def folder(run):
    """A model, rows to score, and the output of an earlier run."""
    X = np.random.default_rng(0).normal(size=(200_000, 2))
    fastclf.save(fastclf.LinearRegression().fit(X[:9], X[9:18, 0]), "m")
    np.save("X.npy", X)
    Path("out.csv").write_text("earlier")
    return set(Path().iterdir())


# The third batch never comes, so that the run is sure to be under way when it is stopped.
STALL = """
import itertools, time
from fastclf._io.tables.binary import Npy
read = Npy.read
def stalling(*args):
    yield from itertools.islice(read(*args), 2)
    open("stalled", "w").close()
    while True:
        time.sleep(0.01)
Npy.read = stalling
"""


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_signal_leaves_the_earlier_output(folder, name):
    number = getattr(signal, name)
    prelude = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)" + STALL
    with start("predict m X.npy -o out.csv", prelude) as process:
        while not Path("stalled").exists() and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(number)
        _, err = process.communicate()
    assert Path("out.csv").read_text() == "earlier"
    left = set(Path().iterdir()) - folder - {Path("stalled")}
    if name == "SIGKILL":
        assert [path.suffix for path in left] == [".partial"]
    else:
        assert (process.returncode, err, left) == (128 + number, "fastclf: interrupted\n", set())


# Python drops an exception that is raised in a callback from C, as llvmlite's are.
SIGNAL_IN_CALLBACK = """
import ctypes, signal, time, fastclf
from fastclf._io.tables.binary import Npy
signal.signal(signal.SIGINT, signal.default_int_handler)
def signalling(method):
    def wrapper(*args):
        ctypes.CFUNCTYPE(None)(lambda: signal.raise_signal(signal.{name}))()
        while {stall}:
            time.sleep(0.01)
        return method(*args)
    return wrapper
{method} = signalling({method})
"""


@pytest.mark.parametrize(
    ("line", "name", "method", "stall"),
    [
        ("predict m X.npy", "SIGTERM", "Npy.read", False),
        ("fit X.npy --target x0 --model linear", "SIGINT", "fastclf.LinearRegression.fit", False),
        ("fit X.npy --target x0 --model linear", "SIGTERM", "fastclf.LinearRegression.fit", True),
    ],
)
def test_a_signal_is_not_lost_in_a_callback(folder, line, name, method, stall):
    prelude = SIGNAL_IN_CALLBACK.format(name=name, method=method, stall=stall)
    before = {path: path.read_bytes() for path in folder}
    with start(f"{line} -o out.csv", prelude) as process:
        _, err = process.communicate()
    assert (process.returncode, err) == (128 + getattr(signal, name), "fastclf: interrupted\n")
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_closed_standard_streams(folder):
    np.save("X.npy", [[1, 2], [np.nan, 0]])
    line = "predict m X.npy --on-error null"
    with start(f"{line} -o out.csv", preexec_fn=lambda: os.close(1)) as process:
        assert (process.wait(), len(Path("out.csv").read_text().split())) == (0, 3)
    with start(line, preexec_fn=lambda: os.close(1)) as process:
        assert (process.wait(), "Standard output is closed" in process.stderr.read()) == (1, True)
    with start(line, preexec_fn=lambda: os.close(2)) as process:
        assert (process.wait(), process.stdout.read()) == (0, Path("out.csv").read_text())


def test_standard_output_in_the_input_s_folder_is_not_read(folder):
    Path("parts").mkdir()
    np.save("parts/X.npy", [[1, 2]])
    with open("parts/out.csv", "w") as file, start("predict m parts", stdout=file) as process:
        assert (process.wait(), len(Path("parts/out.csv").read_text().split())) == (0, 2)


def test_the_configuration_is_the_library_s(run, capsysbinary):
    status, out, _ = run("config")
    fastclf.show_config()
    assert (status, out) == (0, capsysbinary.readouterr().out.decode())
    for fact in (fastclf.__version__, np.__version__, "level", "threads", "cache"):
        assert fact in out


@pytest.mark.parametrize("output", ["out.csv", "out.parquet"])
def test_a_failed_write_leaves_the_earlier_output(folder, output):
    prelude = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6))"
    with start(f"predict m X.npy -o {output}", prelude) as process:
        _, err = process.communicate()
    assert (process.returncode, err) == (1, f"fastclf: error: {output}: File too large.\n")
    assert (Path("out.csv").read_text(), set(Path().iterdir())) == ("earlier", folder)


def test_a_closed_pipe_ends_the_run_in_silence(folder):
    with start("predict m X.npy") as process:
        assert process.stdout.readline() == "prediction\n"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("", 141)


def test_a_terminal_shows_rows_a_second(folder):
    import pty
    import termios

    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    with start("predict m X.npy -o out.csv", stderr=theirs) as process, open(ours, "rb", 0) as terminal:
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):  # how Linux says that the other end is closed
            while chunk := terminal.read(4096):
                shown += chunk
    assert process.returncode == 0
    assert b"200k/200k" in shown
    assert b" rows/s" in shown


def test_a_missing_extra_says_how_to_install_it(folder):
    with start("predict m X.npy", "import sys; sys.modules['pyarrow'] = None") as process:
        _, err = process.communicate()
    assert process.returncode == 1
    assert err.startswith("fastclf: error: 'fastclf predict' needs the package pyarrow")
    assert "pip install" in err


@pytest.mark.parametrize(
    "command", ["", "fit", "summary", "evaluate", "predict", "neighbors", "config", "warmup"]
)
def test_every_command_has_help(run, command):
    status, out, _ = run(f"{command} --help")
    assert status == 0
    assert out.startswith(f"usage: fastclf {command}")
