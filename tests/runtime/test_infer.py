import os
import resource
import signal
import subprocess
import time

import psutil
import pytest
from PIL import Image

from core.errors import StylepressError
from core.images import read_picture
from runtime import infer
from runtime.backends import has_nvidia_driver
from tests.support.common import (
    ENVIRONMENT,
    assert_one_line_error,
    call,
    command,
    difference,
    files_in,
    run,
    write_pictures,
)


def paint(content, output, *more):
    call(infer.main, "--content", content, "--style", "gold", "-o", output, *more)


def start(content, output, *more):
    """A folder run, once it has written its first result."""
    arguments = command(
        "runtime.infer", "--content", content, "--style", "gold", "-o", output, *more
    )
    process = subprocess.Popen(arguments, env=ENVIRONMENT, stderr=subprocess.PIPE, text=True)
    while not any(output.glob("*.png")):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.005)
    return process


def test_every_control_reaches_the_stylizer(stylizer, photo, tmp_path, capsys):
    call(infer.main, "--style", photo, "--save-style", tmp_path / "own.style", "--device", "cpu")
    options = f"--style {tmp_path}/own.style --weights 2 1 --masks all {photo}"
    options += " --strength 0.8 --keep-colors --size 60 --brush-size 1.5"
    paint(photo, tmp_path / "out.png", *options.split(), "--device", "cpu")
    assert str(stylizer.backend) in capsys.readouterr().out
    expected = stylizer.stylize(
        photo,
        ["gold", photo],
        weights=[2, 1],
        masks=[None, photo],
        strength=0.8,
        keep_colors=True,
        size=60,
        brush_size=1.5,
    )
    assert difference(Image.open(tmp_path / "out.png"), expected) == 0


def test_an_input_is_never_overwritten(photo, tmp_path):
    (tmp_path / "link.png").symlink_to(photo)
    other, before = write_pictures(tmp_path / "other", 1) / "0.png", photo.read_bytes()
    for arguments in (
        (photo, photo),
        (photo, tmp_path / "link.png"),
        (tmp_path, tmp_path),
        (other, photo, "--style", photo),
        (other, photo, "--masks", photo),
    ):
        with pytest.raises(StylepressError, match="would be overwritten"):
            paint(*arguments)
    with pytest.raises(StylepressError, match="holds other files"):
        paint(tmp_path, tmp_path / "other")
    assert photo.read_bytes() == before


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--content absent.jpg -o out.jpg", "no picture at absent.jpg"),
        ("--content absent -o out", "absent"),
        ("--content photo.png -o out.xyz", "end -o with"),
        ("--content photo.png -o out.jpg --size huge", "not a size"),
        ("--content photo.png -o out.jpg --backend openvino --device cuda", "does not run on cuda"),
        pytest.param(
            "--content photo.png -o out.jpg --backend tensorrt",
            "no usable NVIDIA GPU",
            marks=pytest.mark.skipif(has_nvidia_driver(), reason="there is a GPU"),
        ),
    ],
)
def test_bad_input_gets_one_line_and_no_output(photo, tmp_path, arguments, cause):
    assert_one_line_error(
        run("runtime.infer", "--style", "gold", *arguments.split(), cwd=tmp_path), cause
    )
    assert files_in(tmp_path) == ["photo.png"]


def test_a_folder_keeps_its_structure_and_a_bad_file_stops_nothing(tmp_path):
    write_pictures(tmp_path / "in", 1)
    write_pictures(tmp_path / "in", 1, suffix=".JPG")
    write_pictures(tmp_path / "in/été 2026", 1)
    for name in ("bad.jpg", "bad.mp4", "._0.png", "notes.txt"):
        (tmp_path / "in" / name).write_text("no")
    for done in (0, 3):
        result = run(
            "runtime.infer", "--content", "in", "--style", "gold", "-o", "in/out", cwd=tmp_path
        )
        assert result.returncode == 1 and f"{done} were done already" in result.stdout
        assert (
            "bad.jpg is not a picture" in result.stderr and "2 of 5 files failed" in result.stderr
        )
        assert files_in(tmp_path / "in/out") == [
            ".stylepress-done",
            "0.JPG",
            "0.png",
            "été 2026/0.png",
        ]


def test_files_of_one_name_from_two_folders_do_not_collide(tmp_path):
    first, second = (write_pictures(tmp_path / name, 1) / "0.png" for name in "ab")
    paint(first, tmp_path / "out", "--content", second)
    assert files_in(tmp_path / "out") == [".stylepress-done", "a/0.png", "b/0.png"]


def test_a_rerun_does_what_is_missing_or_changed_and_no_more(tmp_path, capsys):
    source, output = write_pictures(tmp_path / "in", 4), tmp_path / "out"

    def written(*more):
        paint(source, output, *more)
        return int(capsys.readouterr().out.split()[1])

    assert (written(), written()) == (4, 0)
    (output / "0.png").unlink()
    (output / "1.png").write_text("damaged")
    os.utime(source / "2.png", (1, 1))
    assert written() == 3
    assert (written("--strength", 0.5), written("--strength", 0.5), written()) == (4, 0, 4)
    assert written("--style", "irises") == 4


def test_ctrl_c_leaves_only_whole_files(tmp_path, capsys):
    source, output = write_pictures(tmp_path / "in", 40, (256, 256)), tmp_path / "out"
    with start(source, output) as process:
        process.send_signal(signal.SIGINT)
        assert (process.stderr.read(), process.wait()) == ("interrupted\n", 130)
    results = files_in(output)[1:]
    assert 0 < len(results) < 40 and all(
        read_picture(output / name).size == (256, 256) for name in results
    )
    paint(source, output)
    assert len(files_in(output)) == 41


def test_a_full_disk_leaves_no_half_written_file(photo, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    result = run(
        "runtime.infer",
        "--content",
        photo,
        "--style",
        "gold",
        "-o",
        tmp_path / "out.png",
        preexec_fn=limit,
    )
    assert_one_line_error(result, "out.png", "free space")
    assert files_in(tmp_path) == ["photo.png"]


def test_a_cluster_gives_the_same_pictures_though_a_worker_is_killed(tmp_path):
    pytest.importorskip("ray")
    source = write_pictures(tmp_path / "in", 48, (256, 256))
    (source / "bad.png").write_text("no")
    with start(source, tmp_path / "cluster", "--ray", "local", "--device", "cpu") as process:
        workers = [
            child
            for child in psutil.Process(process.pid).children(recursive=True)
            if "MapWorker" in "".join(child.cmdline())
        ]
        assert workers and len(files_in(tmp_path / "cluster")) < 48
        workers[0].kill()
        assert "1 of 49 files failed" in process.communicate(timeout=180)[1]
    with pytest.raises(StylepressError):
        paint(source, tmp_path / "local", "--device", "cpu")
    assert files_in(tmp_path / "cluster") == files_in(tmp_path / "local")
    for name in files_in(tmp_path / "local")[1:]:
        assert (
            difference(*(Image.open(tmp_path / side / name) for side in ("cluster", "local"))) == 0
        )
