"""Interrupts, early ends and forks, with Python functions on the loader's threads."""

import pytest
import training
from training import script

PRELUDE = """
    import gc, os, signal, sys, threading, time
    import cenote
    numbers = cenote.open(sys.argv[1])
    def busy(n):
        sum(range(20_000))
        return n
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    location = training.numbers(tmp_path_factory.mktemp("lifetime") / "d", 5000).location
    return lambda source: script(PRELUDE + source, location)


def test_ctrl_c_ends_a_wait_for_a_batch_and_the_loader_goes_on(run):
    source = """
    release, once = threading.Event(), threading.Lock()
    def stuck(n):
        if n == 5 and once.acquire(blocking=False):
            os.kill(os.getpid(), signal.SIGINT)
            release.wait()
        return n
    loader = numbers.query("SELECT n LIMIT 12").loader(4, transforms={"n": stuck})
    try:
        list(loader)
    except KeyboardInterrupt:
        release.set()
        loader.load_state_dict(loader.state_dict())
        print(list(loader)[-1]["n"])
    """
    assert run(source) == "[ 8  9 10 11]\n"


def test_dropping_passes_stops_their_threads_even_from_one_of_them(run):
    source = """
    def collecting(n):
        gc.collect(0)
        return busy(n)
    gc.disable()
    for function in [busy, collecting] * 10:
        cycle = [iter(numbers.loader(8, transforms={"n": function}, threads=3))]
        next(cycle[0])
        cycle.append(cycle if function is collecting else None)
    del cycle
    gc.collect()
    def decoders():
        names = []
        for task in os.listdir("/proc/self/task") if sys.platform == "linux" else []:
            try:
                names.append(open(f"/proc/self/task/{task}/comm").read())
            except OSError:
                pass
        return names.count("cenote-decode\\n")
    while decoders():
        time.sleep(0.01)
    print("stopped")
    """
    assert run(source) == "stopped\n"


def test_the_ranks_of_a_machine_share_its_cores(run):
    source = """
    def threads(ranks):
        os.environ["LOCAL_WORLD_SIZE"], seen = ranks, set()
        def note(n):
            seen.add(threading.get_ident())
            time.sleep(0.001)
            return n
        list(numbers.query("SELECT n LIMIT 64").loader(8, transforms={"n": note}))
        return len(seen)
    print(threads(str(os.cpu_count())))
    """
    assert run(source) == "1\n"


@pytest.mark.parametrize("ending", ["", "sys.exit(0)"])
def test_the_interpreter_exits_with_live_passes(run, ending):
    source = f"""
    loader = numbers.loader(8, transforms={{"n": busy}}, threads=4)
    batches = iter(loader)
    kept = next(batches)
    def consume():
        try:
            list(numbers.loader(8, transforms={{"n": busy}}))
        except cenote.UnavailableError:
            pass
    threading.Thread(target=consume, daemon=True).start()
    time.sleep(0.05)
    print(kept["n"][-1])
    {ending}
    """
    assert run(source) == "7\n"


def test_a_child_of_a_fork_in_mid_epoch_has_passes_of_its_own(run):
    source = """
    import warnings
    warnings.simplefilter("ignore", DeprecationWarning)
    loader = numbers.query("SELECT n LIMIT 400").loader(8, transforms={"n": busy}, memory=0)
    batches = iter(loader)
    next(batches)
    if child := os.fork():
        assert os.waitpid(child, 0)[1] == 0
        print(len(list(batches)))
    else:
        try:
            next(batches)
        except cenote.InvalidInputError as error:
            print("fork" in str(error), len(list(loader)), flush=True)
    """
    assert run(source) == "True 50\n49\n"
