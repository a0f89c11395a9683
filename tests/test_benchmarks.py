"""The race's own logic: its checks catch wrong answers, and its report hides nothing. Nothing is timed."""

import importlib
import re
import threading
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest

from benchmarks import doubling, machine, publish, race, replay, report
from benchmarks.contest import Contest, Result, Timing
from benchmarks.data import Observations, Points, Unavailable
from benchmarks.draws import inputs, results, sides, space
from benchmarks.draws.timing import Outcome
from benchmarks.jobs import OURS, Job
from benchmarks.jobs.neighbors import Graph
from benchmarks.machine import Limit
from benchmarks.workloads import WORKLOADS


@pytest.mark.parametrize(
    "name",
    ["l2-ties", "l1-128", "logit-10", "lasso-path", "lasso-wide", "ols-32", "logit-predict"],
)
def test_a_check_passes_our_answer_and_catches_a_wrong_one(name):
    job = WORKLOADS[name].job
    data = job.source.load(0.01)
    right = job.digest(job.ours(data)())
    if name == "logit-predict":
        wrong = right[0], right[1] + 1e-6
    else:
        wrong = right[:, ::-1] if name.startswith(("l1", "l2")) else np.array(right) * 1.01
    assert job.faults(data, {OURS: right, "peer": wrong}).keys() == {"peer"}
    assert job.faults(data, {OURS: wrong}).keys() == {OURS}


@pytest.mark.parametrize("name", ["table-fit", "table-predict", "table-row"])
def test_the_checks_of_a_table(name):
    job = WORKLOADS[name].job
    data = job.source.load(0.01)
    right, peer = (job.digest(run()) for run in (job.ours(data), job.peer("scikit-learn", data)))
    wrong = np.array(right) * 1.01 if name == "table-fit" else (right[0], right[1] + 1e-6)
    assert job.faults(data, {OURS: right, "scikit-learn": peer, "wrong": wrong}).keys() == {"wrong"}


@pytest.mark.parametrize(
    "name", ["fit-groups", "screen", "bootstrap", "logit-bounds", "fixed-effects", "score-polars"]
)
def test_the_checks_of_many_fits_and_of_scores(name):
    job = WORKLOADS[name].job
    data = job.source.load(0.01)
    right = job.digest(job.ours(data)())
    assert job.faults(data, {OURS: right, "peer": right * 1.3}).keys() == {"peer"}


def test_memory_is_judged_where_a_workload_promises_less():
    timings = {OURS: Timing("done", 1, 300_000_000), "glum": Timing("done", 5, 200_000_000)}
    rows = report.overview({"table-fit": Result(timings, None)})
    assert [row[6] for row in rows[1:]] == ["met", "SHORT"]


@pytest.mark.parametrize("job", [WORKLOADS["haversine"].job, Graph(Points(1000, 3, 0))], ids=str)
def test_other_searches_are_checked_too(job):
    data = job.source.load(0.01)
    right = job.digest(job.ours(data)())
    faults = job.faults(data, {OURS: right, "peer": right[::-1], "pynndescent": right})
    assert faults.keys() == {"peer", "pynndescent"} and "recall of 100%" in faults["pynndescent"]


def test_only_the_suite_has_names_that_asv_takes_for_benchmarks():
    prefixes = "time_|timeraw_|track_|mem_|peakmem_|(?:Time|Timeraw|Track|Mem|PeakMem)[A-Z_]"
    definition = re.compile(rf"^ *(?:def|class) (?:{prefixes})", re.MULTILINE)
    modules = Path(race.__file__).parent.rglob("*.py")
    assert {path.parent.name for path in modules if definition.search(path.read_text())} == {"suite"}


def test_simulated_threads_claim_tasks_in_order():
    assert replay.makespan([3, 1, 1, 4], 2) == 6
    assert replay.makespan([3, 1, 1, 4], 16) == 4


def test_a_replay_runs_every_task_of_sixteen_threads_and_changes_no_answer():
    job = WORKLOADS["l2-16"].job
    run = job.ours(job.source.load(0.05))
    expected = job.digest(run())
    with replay.simulated(16) as simulation:
        found = job.digest(run())
    np.testing.assert_equal(found, expected)
    assert simulation.in_regions > 0


def test_synthetic_data_is_as_described():
    X, y, _ = Observations(20_000, 4).load(1)
    assert np.cov(X.T)[1] == pytest.approx([0.7, 1, 0.7, 0.49], abs=0.03)
    assert set(y) == {0, 1}
    X, _, queries = Points(2000, 3, 50, "outlier").load(10)
    assert (X.shape, queries.shape, X.dtype, (X == 1e6).sum()) == ((20_000, 3), (50, 3), np.float32, 3)


def test_missing_data_is_skipped_with_its_reason(monkeypatch, capsys):
    monkeypatch.delenv("FASTCLF_DATA", raising=False)
    with pytest.raises(Unavailable):
        WORKLOADS["l2-letter"].job.source.load(1)
    assert race.main(["l2-letter"]) == 0
    assert "skipped: FASTCLF_DATA" in capsys.readouterr().out


@dataclass(frozen=True)
class Pretend(Job):
    def ours(self, data):
        return data.X.sum

    def peer(self, name, data):
        if name == "absent":
            importlib.import_module("no_such_peer")
        return {"peer wrong": data.X.max, "peer endless": threading.Event().wait, "peer broken": data.X.item}[
            name
        ]

    def faults(self, data, digests):
        return {name: "not the sum" for name, answer in digests.items() if answer != data.X.sum()}


def test_peers_that_are_wrong_endless_broken_or_absent():
    with Contest(seconds=0) as contest:
        result = contest.run(
            Pretend(Points(9, 2, 1)), ["peer wrong", "peer endless", "peer broken", "absent"]
        )
    assert [timing.outcome for timing in result.timings.values()] == [
        "done",
        "done",
        "stopped",
        "failed",
        "missing",
    ]
    assert result.is_right
    assert result.timings[result.fastest_peer].fault == "not the sum"


@dataclass(frozen=True)
class Choosy(Pretend):
    prefers_right_peers = True

    def peer(self, name, data):
        return data.X.sum if name == "peer right" else super().peer(name, data)


def test_a_wrong_peer_can_be_made_to_count_only_if_none_is_right():
    with Contest(seconds=0) as contest:
        both, alone = (
            contest.run(Choosy(Points(9, 2, 1)), peers)
            for peers in (["peer wrong", "peer right"], ["peer wrong"])
        )
    assert (both.fastest_peer, alone.fastest_peer) == ("peer right", "peer wrong")


def test_a_peer_at_its_default_tolerance_is_allowed_more_than_we_are():
    job = WORKLOADS["logit-1000"].job
    data = job.source.load(0.01)
    right = np.array(job.ours(data)())
    assert job.faults(data, {OURS: right, "near": right * 1.003, "far": right * 1.1}).keys() == {"far"}
    assert job.faults(data, {OURS: right * 1.003}).keys() == {OURS}


def test_a_cliff_is_a_doubling_that_gains_or_loses_too_much():
    assert list(doubling.cliffs({1: 1.0, 2: 0.6, 4: 5.0, 8: 2.0, 16: 30.0})) == [
        "CLIFF: 8 is 2.5x quicker than 4",
        "CLIFF: 16 is 15.0x slower than 8",
    ]


def test_a_partial_rerun_updates_its_own_rows_of_the_docs(tmp_path, monkeypatch):
    page = tmp_path / "performance.md"
    begin, end = publish.markers("race")
    page.write_text(f"above\n{begin}\nstale\n{end}\nbelow\n")
    monkeypatch.setattr(publish, "DOCS", tmp_path)
    monkeypatch.setattr(publish, "RESULTS", tmp_path / "results.json")
    peers = {"intelex": Timing("done", 4), "FAISS": Timing("stopped", 8.5), "glum": Timing("missing")}
    for name, scale, seconds in [("l2-16", 1, 2), ("l2-128", 1, 8), ("l2-16", 1, 1), ("l2-16", 10, 9)]:
        publish.save(name, scale, Result({OURS: Timing("done", seconds), **peers}, Limit("the limit", 0.5)))
        publish.update_docs()
    text = page.read_text()
    assert text.startswith("above\n") and text.endswith("\nbelow\n") and "stale" not in text
    assert "| l2-16 | 100k x 16, 10k queries | 1.00 s | intelex 4.00 s | 4.00x | 3x |" in text
    assert "| 8.00 s | intelex 4.00 s | 0.50x | 2x, **missed** |" in text
    assert "| l2-16 | 9.00 s | 9.00x |" in text
    assert "0.50x intelex" in (tmp_path / "speed.svg").read_text()
    assert "Except" not in text
    monkeypatch.setattr(machine, "processor", lambda: "another processor")
    publish.save("l2-16", 1, Result({OURS: Timing("done", 1), **peers}, None))
    publish.update_docs()
    assert "\nExcept l2-16: measured on another processor," in page.read_text()


def test_no_contender_inherits_a_setting_of_blas(monkeypatch):
    monkeypatch.setenv("OPENBLAS_CORETYPE", "Haswell")
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    assert not any(name.startswith("OPENBLAS_") for name in machine.environment("scikit-learn"))
    assert machine.environment("FAISS").get("OPENBLAS_CORETYPE") in (None, "SkylakeX")


def test_draws_are_seeded_and_cover_what_users_vary():
    jobs = [space.draw(0, index) for index in range(200)]
    assert jobs[7] == space.draw(0, 7) != space.draw(1, 7)
    assert {job.container for job in jobs} == set(space.CONTAINERS)
    assert {job.family for job in jobs} == set(results.COLOURS)


def test_a_draw_notices_when_the_two_sides_differ():
    job = replace(space.draw(0, 0), estimator="Ridge", container="array", rows=1000, columns=5, entries=5)
    job = replace(job, levels=(), dtype="float64", order="C")
    data = inputs.make(job)
    assert sides.agree(job, sides.ours(job, data)(), sides.theirs(job, data)())
    assert not sides.agree(job, sides.ours(job, data._replace(y=-data.y))(), sides.theirs(job, data)())


def test_the_overview_of_draws_counts_losses():
    job = space.draw(0, 0)
    overview = results.overview([Outcome(job, 1, 8, ""), Outcome(job, 2, 1, "")])
    assert overview[1] == ["all", "2", "2.00x", "0.50x", "4.25x", "8.00x", "1"]
