"""Records figures; asserts nothing about how large they are."""

import json

from runtime import bench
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
