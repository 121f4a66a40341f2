import json

import pytest

from core.bundle import Bundle
from core.errors import StylepressError
from core.files import atomic
from runtime import Stylizer
from tests.support.common import copy_of_shipped_bundle, files_in


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "file").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic(tmp_path / "file") as draft:
        draft.write_text("new")
        raise KeyboardInterrupt
    assert files_in(tmp_path) == ["file"] and (tmp_path / "file").read_text() == "old"


def test_a_folder_is_replaced_whole(tmp_path):
    for name in ("first", "second"):
        with atomic(tmp_path / "folder") as draft:
            draft.mkdir()
            (draft / name).touch()
    assert files_in(tmp_path) == ["folder/second"]


def test_bad_bundles_name_their_cause(tmp_path, photo):
    bundle = copy_of_shipped_bundle(tmp_path)
    for path, cause in (
        (tmp_path / "absent", "no bundle at"),
        (tmp_path, "not a Stylepress bundle"),
        (photo, "not a Stylepress bundle"),
    ):
        with pytest.raises(StylepressError, match=cause):
            Bundle.open(path)
    graph = bundle / "content.fp32.onnx"
    graph.write_bytes(graph.read_bytes()[:-1])
    with pytest.raises(StylepressError, match="content.fp32.onnx is missing, truncated"):
        Stylizer(bundle, device="cpu").stylize(photo, "gold")
    text = (bundle / "manifest.json").read_text()
    manifests = {
        json.dumps(json.loads(text) | {"format_version": 2}): "upgrade Stylepress",
        text[:99]: "damaged",
        "[]": "damaged",
        '{"name": "an app"}': "another program's",
    }
    for manifest, cause in manifests.items():
        (bundle / "manifest.json").write_text(manifest)
        with pytest.raises(StylepressError, match=cause):
            Bundle.open(bundle)
