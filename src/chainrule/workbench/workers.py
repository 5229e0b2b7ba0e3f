"""Worker processes, each watched for time and memory while it answers one form.

Work that is no longer wanted is ended by killing its process, since an interruption could leave a cache or
mpmath's precision half changed. That is cheap where workers are forked from a process that is already warm.
"""

from __future__ import annotations

import multiprocessing
import os
import signal
from collections.abc import Callable, Generator
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path
from threading import BoundedSemaphore, Event, Lock, Thread
from time import monotonic
from typing import Any

import psutil

from chainrule.workbench.limits import Limits
from chainrule.workbench.refusals import Message, without_place

_POLL_SECONDS = 0.01
_GRACE_SECONDS = 3.0  # for unwanted work to finish, where a new worker would take as long to start
_STOP, _READY = "stop", "ready"


def _work(connection: Connection) -> None:
    """A worker's whole life."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the server's to handle
    Thread(target=_end_with_the_server, daemon=True).start()
    from chainrule.workbench import warm  # noqa: F401
    from chainrule.workbench.answers import Answerer

    answerer = Answerer(connection.send, lambda: connection.poll() and connection.recv() == _STOP)
    with suppress(EOFError, OSError):
        while True:
            connection.send(_READY)
            while (request := connection.recv()) == _STOP:  # one that came after its run had ended
                pass
            answerer.answer(*request)


def _end_with_the_server() -> None:
    server = multiprocessing.parent_process()
    assert server is not None
    wait([server.sentinel])
    os._exit(0)


class _Worker:
    def __init__(self, context: Any) -> None:
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=_work, args=[theirs], daemon=True)
        self.process.start()
        theirs.close()
        self.connection.recv()
        self.usage, self.jobs = psutil.Process(self.process.pid), 0

    def finishes_within(self, seconds: float) -> bool:
        end = monotonic() + seconds
        with suppress(EOFError, OSError):
            while self.connection.poll(max(0, end - monotonic())):
                if self.connection.recv() == _READY:
                    return True
        return False

    def end(self) -> None:
        self.process.kill()
        self.connection.close()


class Workers:
    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self._forks = "forkserver" in multiprocessing.get_all_start_methods()
        self._context = multiprocessing.get_context("forkserver" if self._forks else "spawn")
        if self._forks:
            self._context.set_forkserver_preload(["chainrule.workbench.warm", __name__])
        self._idle: list[_Worker] = []
        self._all: set[_Worker] = set()
        self._lock, self._places = Lock(), BoundedSemaphore(limits.workers)

    def prepare(self) -> None:
        """Start one, so that the first question need not wait for it."""
        with suppress(EOFError, OSError):
            self._idle.append(self._take(is_download=False))

    def close(self) -> None:
        for worker in list(self._all):
            worker.process.kill()

    def _take(self, is_download: bool) -> _Worker:
        """The latest one, which holds the result that a download is of."""
        with self._lock:
            while self._idle:
                worker = self._idle.pop()
                if worker.process.is_alive() and (is_download or worker.jobs < self.limits.jobs_of_a_worker):
                    return worker
                self._end(worker)
            self._all.add(worker := _Worker(self._context))
            return worker

    def _end(self, worker: _Worker) -> None:
        self._all.discard(worker)
        worker.end()

    def answer(
        self, query: str, table: Path | None, is_download: bool, stop: Event, is_wanted: Callable[[], bool]
    ) -> Generator[Message, None, None]:
        """`stop` ends training early. Once the answer is not wanted, the work is given up."""
        while not self._places.acquire(timeout=_POLL_SECONDS):
            if not is_wanted():
                return
        worker, is_ready = None, False
        try:
            worker = self._take(is_download)
            if not is_wanted():
                is_ready = True
                return
            worker.jobs += 1
            worker.connection.send((query, table))
            is_ready = yield from self._watched(worker, stop, is_wanted)
        except (EOFError, OSError, psutil.Error):
            yield without_place("The worker process died, and a new one takes its place.", "Try again.")
        finally:
            if worker and is_ready:
                self._idle.append(worker)
            elif worker:
                self._end(worker)
            self._places.release()

    def _watched(
        self, worker: _Worker, stop: Event, is_wanted: Callable[[], bool]
    ) -> Generator[Message, None, bool]:
        """Returns whether the worker came to the end, and can be used again."""
        limits, started = self.limits, monotonic()
        deadline, is_stopped = started + limits.seconds, False
        while is_wanted():
            if worker.connection.poll(_POLL_SECONDS):
                message = worker.connection.recv()
                if message == _READY:
                    return True
                if message.keys() & {"document", "file", "refusal"}:
                    # Wait for its word first, or the page's next request could cancel finished work.
                    is_ready = worker.finishes_within(_GRACE_SECONDS)
                    yield message
                    return is_ready
                if "progress" in message:
                    deadline = monotonic() + limits.seconds
                yield message
            if not is_stopped and (stop.is_set() or monotonic() > started + limits.training_seconds):
                is_stopped = True
                worker.connection.send(_STOP)
            if monotonic() > deadline:
                cause = f"This takes longer than the workbench's limit of {limits.seconds:g} s."
                yield without_place(cause, "Make it smaller, or use the command line, which has no limit.")
                return False
            if worker.usage.memory_info().rss > limits.memory_bytes:
                cause = (
                    f"This needs more memory than the workbench's limit of {limits.memory_bytes / 1e9:g} GB."
                )
                yield without_place(cause, "Make it smaller, or use the command line, which has no limit.")
                return False
        return not self._forks and worker.finishes_within(_GRACE_SECONDS)
