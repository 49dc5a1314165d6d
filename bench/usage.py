"""What this process and all its descendants take: memory, processor time and descriptors."""

import contextlib
import glob
import multiprocessing
import os
from collections.abc import Callable
from pathlib import Path
from types import TracebackType

SAMPLE_SECONDS = 0.02


def _read(path: Path) -> str:
    with contextlib.suppress(OSError):  # The process has just ended.
        return path.read_text()
    return ""


def tree(root: int | None = None) -> list[int]:
    """A process, by default this one, and its descendants. A `Peak`'s own process is left out."""
    root = root or os.getpid()
    if _read(Path(f"/proc/{root}/comm")) == "peak-sampler\n":
        return []
    # Unlike Path.glob, this one bears a process that ends on the way.
    lists = (_read(Path(name)) for name in glob.glob(f"/proc/{root}/task/*/children"))
    return [root, *(pid for text in lists for child in text.split() for pid in tree(int(child)))]


def memory_mb(root: int | None = None) -> float:
    """The proportional set size, in which a page that processes share counts once."""
    lines = (
        line for pid in tree(root) for line in _read(Path(f"/proc/{pid}/smaps_rollup")).splitlines()
    )
    return sum(int(line.split()[1]) for line in lines if line.startswith("Pss:")) / 1024


def processes(root: int | None = None) -> float:
    return len(tree(root)) - 1


def descriptors(root: int | None = None) -> float:
    return len(os.listdir(f"/proc/{root or os.getpid()}/fd"))


def cpu_seconds() -> float:
    """With that of the processes which have ended."""
    rows = (_read(Path(f"/proc/{pid}/stat")).rpartition(")")[2].split()[11:15] for pid in tree())
    return sum(int(ticks) for row in rows for ticks in row) / os.sysconf("SC_CLK_TCK")


class Peak:
    """The most that a measure of this process reaches in a `with` block.

    Another process takes the samples, since a host holds Python's lock while it loads a model.
    """

    def __init__(self, measure: Callable[[int], float]) -> None:
        context = multiprocessing.get_context("fork")
        self._measure, self._root = measure, os.getpid()
        self._most = context.Value("d", 0)
        self._started, self._done = context.Event(), context.Event()
        self._sampler = context.Process(target=self._sample, daemon=True)

    @property
    def most(self) -> float:
        return float(self._most.value)

    def _sample(self) -> None:
        Path("/proc/self/comm").write_text("peak-sampler")
        self._started.set()
        while not self._done.wait(SAMPLE_SECONDS) and os.getppid() == self._root:
            self._most.value = max(self._most.value, self._measure(self._root))

    def __enter__(self) -> "Peak":
        self._sampler.start()
        self._started.wait()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        self._done.set()
        self._sampler.join()
        if self._sampler.exitcode and not error:
            raise RuntimeError("the sampler died, so the peak is unknown")
