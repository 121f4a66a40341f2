"""Spreading a folder's jobs over a Ray cluster whose machines all see the same files."""

import logging
import os
import site
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

from core.errors import StylepressError, first_line
from runtime.backends.base import constants
from runtime.bulk import Outcome, Outcomes, run_here
from runtime.controls import Look
from runtime.jobs import Job
from runtime.stylizer import Stylizer

JOBS_A_TASK = 8
# Ray's default is for ever, even for a file that kills every worker.
RETRIES = 3

type Runner = tuple[Path, str, str | None, str | None]


class Worker:
    """One for each GPU, or for each machine. It runs jobs just as a local run does.

    Ray restarts a worker that dies, and gives it the same jobs again.
    """

    def __init__(self, runner: Runner, look: Look, jobs: Sequence[Job]) -> None:
        self.stylizer, self.look, self.jobs = Stylizer(*runner), look, jobs
        for layer in look.layers:
            layer.style.tensors.update(constants(layer.style.tensors))

    def __call__(self, batch: dict[str, Any]) -> dict[str, list[Any]]:
        indices = {self.jobs[index]: index for index in batch["id"]}
        outcomes = list(run_here(list(indices), self.stylizer, self.look))
        return {
            "id": [indices[outcome.job] for outcome in outcomes],
            "runner": [outcome.runner for outcome in outcomes],
            "failure": [outcome.failure or "" for outcome in outcomes],
        }


@contextmanager
def private_cluster_environment() -> Iterator[None]:
    """Keeps a cluster that we start on loopback, and quiet.

    Even with usage reporting off, a head node asks cloud metadata servers where it runs, unless it
    finds this file in its home folder.
    """
    with TemporaryDirectory() as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        variables = {
            "HOME": home,
            "PYTHONUSERBASE": site.getuserbase(),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        }
        with patch.dict(os.environ, variables):
            yield


def run_on_ray(address: str, jobs: Sequence[Job], runner: Runner, look: Look) -> Outcomes:
    with private_cluster_environment() if address == "local" else nullcontext():
        import ray

        try:
            ray.init(
                address,
                include_dashboard=False if address == "local" else None,
                logging_level=logging.ERROR,
                log_to_driver=False,
            )
        except (OSError, ValueError, RuntimeError) as error:
            raise StylepressError(
                f"no Ray cluster answers at {address} ({first_line(error)}); "
                "start one, or use --ray local"
            ) from error
        try:
            for row in spread(ray, jobs, runner, look).iter_rows():
                yield Outcome(jobs[row["id"]], row["runner"], row["failure"] or None)
        except ray.exceptions.RayError as error:
            cause = str(error).strip().splitlines()[-1]
            raise StylepressError(
                f"the cluster's workers keep failing ({cause}); finished files are kept, run again"
            ) from error
        finally:
            ray.shutdown()


def spread(ray: Any, jobs: Sequence[Job], runner: Runner, look: Look) -> Any:
    machines = [
        node["Resources"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")
    ]
    gpus = 0 if runner[2] == "cpu" else int(ray.cluster_resources().get("GPU", 0))
    # A CPU backend uses all of its machine's cores.
    needs = (
        {"num_gpus": 1}
        if gpus
        else {"num_cpus": min((machine["CPU"] for machine in machines), default=1)}
    )
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    indices = ray.data.from_items(
        [{"id": i} for i in range(len(jobs))], override_num_blocks=-(-len(jobs) // JOBS_A_TASK)
    )
    return indices.map_batches(
        Worker,
        batch_size=None,
        fn_constructor_args=(runner, look, jobs),
        compute=ray.data.ActorPoolStrategy(min_size=1, max_size=gpus or len(machines) or 1),
        max_task_retries=RETRIES,
        **needs,
    )
