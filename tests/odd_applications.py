"""usage: odd_applications.py SCENARIO MODEL

Applications that fork, exit or are killed at awkward moments. Each runs in a child of this process,
which adopts whatever they orphan, and fails unless all of it ends.
"""

import ctypes
import os
import resource
import signal
import sys
import threading
import time

import hosts

PR_SET_CHILD_SUBREAPER = 36
TIMEOUT = 120
MODEL = sys.argv[2]
OPTIONS = {"backends": "sim:ideal", "policy": "coverage", "retune": True, "run_timeout_ms": 60000}

if MODEL.endswith(".tflite"):
    import ai_edge_litert.interpreter  # noqa: F401
else:
    import onnxruntime  # noqa: F401


class Checked:
    def __init__(self, **options):
        alone = hosts.load(MODEL)
        self.cases = [(x, alone.run(x)) for x in map(alone.random_inputs, range(10))]
        self.model = hosts.load(MODEL, {**OPTIONS, **options})

    def run(self, count=10):
        for inputs, answers in self.cases[:count]:
            assert hosts.worst_error(self.model.run(inputs), answers) < 1e-6
        return self

    def counters(self):
        return self.model.report()["counters"]


def start(application, *arguments):
    """The child ends as a program does, with the interpreter's and the libraries' clean-up."""
    child = os.fork()
    if child == 0:
        signal.alarm(TIMEOUT)
        application(*arguments)
        sys.exit(0)
    return child


def status_of(child):
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def assert_nothing_outlives():
    signal.alarm(TIMEOUT)
    try:
        while True:
            os.wait()
    except ChildProcessError:
        assert not os.listdir(os.environ["TMPDIR"])


kept = []  # Models that are still open at the end.


def leave(delay, how):
    kept.append(Checked().run(2))
    time.sleep(delay)
    if how == "exit":  # C's, which closes no model.
        ctypes.CDLL(None).exit(0)
    if how == "kill":
        os.kill(os.getpid(), signal.SIGKILL)


def exits(rounds="4"):
    for step in range(int(rounds)):
        for how in ("return", "exit", "kill"):
            delay = 0.2 * (step / int(rounds)) ** 2
            assert status_of(start(leave, delay, how)) == (-signal.SIGKILL if how == "kill" else 0)
            assert_nothing_outlives()


def leave_a_hung_tuner(counter):
    kept.append(Checked(**{"sim.faults": f"count in=compile counter={counter}; hang in=compile"}))
    kept[0].run(2)
    deadline = time.monotonic() + TIMEOUT
    while not (os.path.exists(counter) and os.path.getsize(counter)):
        assert time.monotonic() < deadline
        time.sleep(0.01)


def hung():
    assert status_of(start(leave_a_hung_tuner, MODEL + ".calls")) == 0
    assert_nothing_outlives()


def as_a_child():
    kept.pop().run()
    assert Checked(planning="wait").run().counters()["planned_runs"] > 0


def fork_while_tuning_and_serving():
    kept.append(Checked().run(2))
    assert status_of(start(as_a_child)) == 0
    kept[0].model.session.wait()
    before = kept[0].run().counters()
    busy = Checked(planning="wait")
    thread = threading.Thread(target=lambda: [busy.run() for _ in range(50)])
    thread.start()
    assert status_of(start(as_a_child)) == 0
    thread.join()
    after = kept[0].run().counters()
    assert after["planned_runs"] == before["planned_runs"] + 10
    assert after["fallbacks"] == busy.counters()["fallbacks"] == 0


def forks():
    assert status_of(start(fork_while_tuning_and_serving)) == 0
    assert_nothing_outlives()


def serve_in_a_child():
    loaded = kept.pop()
    loaded.run().model.session.wait()
    before = loaded.counters()["planned_runs"]
    assert loaded.run().counters()["planned_runs"] == before + 10
    assert loaded.counters()["fallbacks"] == 0


def preload(options):
    kept.append(Checked(**options))
    kept[0].counters()
    children = [start(serve_in_a_child) for _ in range(2)]
    assert [status_of(child) for child in children] == [0, 0]
    serve_in_a_child()


def preloads():
    """A server loads its model, and then forks the processes that call it."""
    for options in {}, {"threads": 2, "strict": True}, {"isolation": "none"}:
        assert status_of(start(preload, options)) == 0
    assert_nothing_outlives()


def resident_megabytes():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * resource.getpagesize() / 2**20


def rounds(count):
    resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
    for done in range(int(count)):
        if done == 20:
            held = resident_megabytes(), len(os.listdir("/proc/self/fd"))
        counters = Checked(planning="wait", retune=False).run().counters()
        assert counters["planned_runs"] > 0 and counters["fallbacks"] == 0
    assert resident_megabytes() < held[0] + 8 and len(os.listdir("/proc/self/fd")) <= held[1]
    assert_nothing_outlives()


ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
globals()[sys.argv[1]](*sys.argv[3:])
