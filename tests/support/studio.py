import os
import re
import shutil
import subprocess
from contextlib import contextmanager
from types import SimpleNamespace

import httpx

from tests.support.common import ENVIRONMENT, command


@contextmanager
def running_studio(folder, *arguments):
    with subprocess.Popen(
        command("runtime.studio", "--port", 0, *arguments),
        cwd=folder,
        env=ENVIRONMENT,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            url = re.search(r"http://\S+", process.stdout.readline())[0]
            # The socket listens already, so this waits until the server is up.
            httpx.get(f"{url}/api/styles", timeout=120).raise_for_status()
            yield SimpleNamespace(url=url, folder=folder, process=process)
        finally:
            process.terminate()


def chromium():
    return os.getenv("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
