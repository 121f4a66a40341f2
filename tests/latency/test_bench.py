"""Records figures; asserts nothing about how large they are."""

import json
from types import SimpleNamespace

from runtime import bench
from runtime.timing import race
from tests.support.common import ROOT, call


def test_the_benchmark_records_every_contestant(capsys):
    call(bench.main, "--sizes", "256x256", "--seconds", 0.2, "--json", "--peer", "pyramid-lite")
    printed = capsys.readouterr().out
    (ROOT / "out").mkdir(exist_ok=True)
    (ROOT / "out/latency.json").write_text(printed)
    rows = json.loads(printed)["rows"]
    assert [(row["name"], row["style"]) for row in rows] == [
        ("stylepress", "reused"),
        ("stylepress", "one-off"),
        ("pyramid-lite.bundle", "reused"),
        ("eager", "one-off"),
        ("plain export", "one-off"),
        ("plain export", "one-off"),
    ]
    assert [row["runner"].split()[0] for row in rows[3:]] == ["pytorch", "onnxruntime", "openvino"]
    for row in rows:
        assert (
            0 < row["p50_ms"] <= row["p95_ms"] and row["pictures_per_s"] > 0 and row["peak_mb"] > 0
        )

    rows = [row | {"size": tuple(row["size"])} for row in rows]
    skipped = {"name": "eager", "size": (256, 256), "style": "one-off", "skipped": "no torch"}
    table = bench.as_table([*rows, skipped])
    assert f"{rows[0]['p50_ms']:.1f}" in table and "skipped: no torch" in table


def test_a_rival_that_cannot_run_is_named_and_the_rest_go_on(tmp_path, capsys):
    (peer := tmp_path / "broken.onnx").write_text("not a graph")
    call(bench.main, "--sizes", 32, "--seconds", 0, "--json", "--no-baselines", "--peer", peer)
    *ours, broken = json.loads(capsys.readouterr().out)["rows"]
    assert broken["skipped"] and [row["runs"] >= 5 for row in ours] == [True, True]


def test_a_machine_that_slows_down_does_not_move_the_ratio():
    slowness = iter([1] * 5 + [4] * 5)
    ours, rival = (
        SimpleNamespace(times=[], take_turn=lambda _, cost=cost: cost * next(slowness))
        for cost in (1, 3)
    )
    assert race(ours, rival, 0) == 3
