"""Running many jobs: a bad file does not stop the rest."""

import errno
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from typing import NamedTuple

from tqdm import tqdm

from core.errors import StylepressError
from core.files import remove_drafts
from runtime.controls import Look
from runtime.jobs import Job, Ledger
from runtime.stylizer import Stylizer

# One paints while the others decode and encode. More would only add memory.
THREADS = 3


class Outcome(NamedTuple):
    job: Job
    runner: str
    failure: str | None = None


type Outcomes = Generator[Outcome]


def run_here(jobs: Sequence[Job], stylizer: Stylizer, look: Look) -> Outcomes:
    def attempt(job: Job) -> Outcome:
        try:
            job.run(stylizer, look)
        except (StylepressError, OSError) as error:
            if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise  # Every other file would fail too.
            named = str(error) if str(job.source) in str(error) else f"{job.source}: {error}"
            return Outcome(job, str(stylizer), named)
        return Outcome(job, str(stylizer))

    videos = {job: None for job in jobs if job.is_video}
    pool = ThreadPoolExecutor(THREADS)
    try:
        for future in as_completed(pool.submit(attempt, job) for job in jobs if job not in videos):
            yield future.result()
    finally:
        pool.shutdown(cancel_futures=True)
    # In the main thread, where Ctrl-C reaches them. Each has threads of its own.
    yield from map(attempt, videos)


def settle(outcomes: Outcomes, jobs: Sequence[Job], ledger: Ledger) -> list[Outcome]:
    """Wait for all of the jobs, with a progress bar, entering each success in the ledger."""
    settled = []
    with closing(outcomes):
        for outcome in tqdm(outcomes, total=len(jobs), unit="file", disable=None):
            settled.append(outcome)
            if outcome.failure is None:
                ledger.record(outcome.job)
    remove_drafts(job.target.parent for job in jobs)
    return settled
