"""Runs a study's fits on threads or on a Dask cluster, keeping each as it finishes."""

import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Event
from typing import Any

from joblib import cpu_count
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from threadpoolctl import threadpool_limits

from bayescat.data.labels import counted
from bayescat.errors import InputError, check_whole
from bayescat.recovery.folder import Folder, Record
from bayescat.recovery.study import Job, Study


@dataclass(frozen=True)
class Runner:
    """Where and how fits run. None of it changes a result. The fields are as in `recover`."""

    n_studies: int
    cores: int | None
    client: Any
    out: str | Path | None
    progress: bool

    def __post_init__(self) -> None:
        check_whole("n_studies", self.n_studies)
        if self.cores is not None:
            check_whole("cores", self.cores)
        if self.client is not None and not hasattr(self.client, "get_executor"):
            raise InputError(
                f"client is a {type(self.client).__name__}. Give a dask.distributed.Client, as in "
                "client=Client(cluster), or leave it out to use this machine's cores. To get "
                'Dask, run pip install ".[dask]" in your clone of bayescat.'
            )

    def run(self, study: Study, about: dict[str, Any]) -> dict[Job, Record]:
        """Every fit's record, in order. That of a failed fit holds only its ``error``."""
        sources, models = range(len(study.sources)), range(len(study.models))
        firsts = study.check()
        folder = (
            None if self.out is None else Folder.claim(self.out, about | study.describe(firsts))
        )

        jobs = [Job(*job) for job in product(range(self.n_studies), sources, models)]
        records = {job: kept for job in jobs if folder and (kept := folder.read(job.name))}
        pending = [job for job in jobs if job not in records]
        columns = *Progress.get_default_columns(), MofNCompleteColumn()
        with (
            warnings.catch_warnings(),  # threads can make a library's brief filters permanent
            threadpool_limits(1),  # as on Dask's workers: BLAS's threads would change the rounding
            Progress(*columns, console=Console(stderr=True), disable=not self.progress) as bar,
        ):
            row = bar.add_task("Fitting", total=len(jobs), completed=len(records))
            with self._started(study, pending) as futures:
                for future in _as_finished(futures):
                    job = futures.pop(future)
                    records[job] = record = _outcome(future)
                    if self.client:  # or Dask would run it again if its worker died
                        future.release()  # type: ignore[attr-defined]
                    if folder and "error" not in record:  # so that a rerun tries a failure again
                        folder.write(job.name, record)
                    bar.update(row, advance=1, description=f"Fitting{_troubles(records)}")
        if all("error" in record for record in records.values()):
            raise InputError(f"Every fit failed. The first said: {records[jobs[0]]['error']}")
        return {job: records[job] for job in jobs}

    @contextmanager
    def _started(self, study: Study, jobs: Sequence[Job]) -> Iterator[dict[Future, Job]]:
        """The fits' futures. Leaving early, as on Ctrl-C, stops those that remain."""
        stop, futures = Event(), {}
        options: dict[str, Any]
        if self.client is None:
            cores = self.cores or cpu_count()
            # Threads share the compiled model, and the kernel releases the interpreter's lock.
            executor = ThreadPoolExecutor(cores)
            options = {"cores": -(-cores // max(len(jobs), 1)), "stop": stop}
        else:
            executor, options = self.client, {"pure": False}
        try:
            for job in jobs:
                futures[executor.submit(study.run, job, **options)] = job
            yield futures
        finally:
            for future in futures:
                future.cancel()
            stop.set()
            if self.client is None:
                executor.shutdown(wait=False)


def _as_finished(futures: Collection[Future]) -> Iterator[Future]:
    """Waits in short spells: on Windows, Ctrl-C cannot end a wait such as `as_completed`'s."""
    finished: SimpleQueue[Future] = SimpleQueue()
    for future in futures:
        future.add_done_callback(finished.put)
    n_left = len(futures)
    while n_left:
        with suppress(Empty):
            yield finished.get(timeout=0.2)
            n_left -= 1


def _outcome(future: Future) -> Record:
    try:
        return future.result()
    except Exception as error:  # one fit can fail in any way, and the rest must go on
        return {"error": f"{type(error).__name__}: {error}"}


def _troubles(records: Mapping[Job, Record]) -> str:
    n_failed = sum("error" in record for record in records.values())
    return f" ({counted(n_failed, 'fit')} failed)" if n_failed else ""
