import subprocess
import sys

from tests.support.common import ROOT, files_in

SCRIPT = """
import os, sys
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and os._exit(9))

import numpy as np
from runtime import Stylizer
for backend in ("openvino", "onnxruntime"):
    Stylizer(backend=backend, device="cpu").stylize_array(np.zeros((8, 8, 3), np.uint8), "gold")

import gradio.analytics, huggingface_hub.constants, openvino.tools.ovc.telemetry_utils as ovc
from ray._common.usage.usage_lib import usage_stats_enabled
assert ovc.tm.__name__.endswith("telemetry_stub"), ovc.tm
assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
assert huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY
assert not gradio.analytics.analytics_enabled()
assert not usage_stats_enabled()
"""


def test_no_dependency_reports_anything(tmp_path):
    """In a bare environment: some of them keep quiet of their own accord where CI is set."""
    environment = {"PYTHONPATH": str(ROOT), "HOME": str(tmp_path), "PATH": ""}
    result = subprocess.run(
        [sys.executable, "-c", SCRIPT], capture_output=True, text=True, env=environment
    )
    assert result.returncode == 0, result.stderr
    assert [name for name in files_in(tmp_path) if "/stylepress/" not in name] == []


def test_every_package_switches_them_off_before_it_imports_anything():
    for package in ("core", "runtime", "export", "calib"):
        check = f"import {package}, os; assert os.environ['ORT_DISABLE_TELEMETRY'] == '1'"
        assert (
            subprocess.run([sys.executable, "-c", check], env={"PYTHONPATH": str(ROOT)}).returncode
            == 0
        )
