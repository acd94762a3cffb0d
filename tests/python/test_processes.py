"""Sessions in other processes: pickles, multiprocessing, joblib, scikit-learn and Dask."""

import copy
import os
import pickle
import re
import runpy
import threading
from pathlib import Path

import numpy as np
import pytest
from text_graphs import constant
from trainable import unpack
from workloads import DEMO, check_demo, square

import treadle

# Large files are mapped, and small ones in memory.
PADDINGS = [0, 1 << 20]


def write_graph(value, padding):
    Path("graph.pbtxt").write_text(constant("c", value) + " " * padding)
    return "graph.pbtxt"


def test_a_pickle_holds_the_graph_and_the_options():
    check_demo(pickle.loads(pickle.dumps(treadle.Session(DEMO / "shapes.pb"))))
    call = pickle.loads(pickle.dumps(square(memory_limit=1000).prepare("y")))
    assert call([[3]]) == 9
    with pytest.raises(treadle.Error, match="memory limit"):
        call(np.ones((100, 100), np.int32))


@pytest.mark.parametrize("padding", PADDINGS)
def test_a_session_pickles_after_its_file_is_replaced(padding):
    session = treadle.Session(write_graph(1, padding))
    os.remove("graph.pbtxt")
    write_graph(2, padding)
    assert pickle.loads(pickle.dumps(session)).run("c") == 1


@pytest.mark.parametrize(("value", "padding"), [(22, PADDINGS[1]), (2, PADDINGS[1]), (2, 0)])
@pytest.mark.parametrize("deleted", [False, True])
def test_a_large_file_that_was_overwritten_is_not_pickled_in_the_graphs_place(
    value, padding, deleted
):
    path = write_graph(1, PADDINGS[1])
    session, status = treadle.Session(path), os.stat(path)
    write_graph(value, padding)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))  # as `cp -p` may
    if deleted:
        os.remove(path)
    with pytest.raises(treadle.Error, match="overwritten"):
        pickle.dumps(session)
    assert session.run("c") == 1


def test_a_session_holds_no_descriptor_and_leaves_no_mapping():
    path = write_graph(1, PADDINGS[1])
    before = len(os.listdir("/proc/self/fd"))
    session = treadle.Session(path)
    pickle.dumps(session)
    assert len(os.listdir("/proc/self/fd")) == before
    del session
    assert os.path.abspath(path) not in Path("/proc/self/maps").read_text()


def test_a_session_keeps_no_copy_of_a_large_file_in_memory(python):
    script = """
        import os, pickle, sys, treadle

        def resident():
            return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGESIZE")

        def load():
            session = treadle.Session(sys.argv[1])
            pickle.dumps(session)
            return session

        load()
        before = resident()
        session = load()
        assert resident() - before < os.path.getsize(sys.argv[1]) / 2
    """
    python(script, write_graph(1, 40 << 20))  # so large that malloc keeps no block of its size


def test_the_pickles_of_earlier_releases_open(root):
    paths = sorted((root.parent / "shared/stored").glob("*/session.pickle"))
    if not paths:
        pytest.skip("there is no ../shared/stored")
    for path in paths:
        stored = pickle.loads(path.read_bytes())
        for each in stored, pickle.loads(pickle.dumps(stored)):
            images, wanted = each["images"], each["probabilities"]
            ran = each["session"].run("probabilities", {"images": images})
            np.testing.assert_allclose([ran, each["call"](images)], [wanted] * 2, atol=1e-5)
            assert each["session"]._options["intra_op"] == 1


class Scorer(treadle.Session):
    __slots__ = ("offset", "unset")

    def __init__(self, labels, offset):
        super().__init__(constant("c", 1).encode(), memory_limit=1000)
        self.labels, self.offset, self.call = labels, offset, self.prepare("c")

    def score(self):
        return self.call() + self.run("c") + self.offset


class Guarded(treadle.Session):
    def __init__(self):
        super().__init__(constant("c", 1).encode())
        self.lock, self.name = threading.Lock(), "guarded"

    def __getstate__(self):
        return {name: value for name, value in vars(self).items() if name != "lock"}

    def __setstate__(self, state):
        vars(self).update(state, lock=threading.Lock())


def repickle(value):
    return pickle.loads(pickle.dumps(value))


@pytest.mark.parametrize("duplicate", [repickle, copy.copy, copy.deepcopy])
def test_a_subclass_keeps_its_class_and_attributes(duplicate):
    original = Scorer(["cat"], 5)
    twin = duplicate(original)
    assert (type(twin), twin.labels, twin.score()) == (Scorer, ["cat"], 7)
    assert (twin.labels is original.labels) == (duplicate is copy.copy)
    twin.offset = 0
    assert (original.score(), repickle(twin).score()) == (7, 2)

    original = Guarded()
    twin = duplicate(original)
    assert (type(twin), twin.name, twin.run("c")) == (Guarded, "guarded", 1)
    assert twin.lock is not original.lock


class NamedCall(treadle.PreparedCall):
    def __init__(self, name):
        super().__init__(square(), "y", ["x"])
        self.name = name


def test_a_subclass_of_a_call_keeps_its_class_and_attributes():
    twin = repickle(NamedCall("square"))
    assert (type(twin), twin.name, twin([[3]])) == (NamedCall, "square", 9)


def test_functions_and_methods_pickle():
    functions = treadle.set_num_threads, treadle.get_num_threads, treadle.thread_report
    for function in *functions, treadle.Session.run:
        assert repickle(function) is function
    assert repickle(square().run)("y", {"x": [[3]]}) == 9
    assert repickle(Scorer([], 5).call)() == 1


@pytest.mark.parametrize(
    "pool",
    [
        "ProcessPoolExecutor(1, multiprocessing.get_context('spawn'), **setup)",
        "loky.ProcessPoolExecutor(1, **setup)",
    ],
    ids=["spawn", "joblib"],
)
def test_a_pool_takes_the_budget_as_its_initializer_and_a_run_as_its_task(python, pool):
    script = f"""
        import multiprocessing, treadle
        from concurrent.futures import ProcessPoolExecutor
        from joblib.externals import loky
        from workloads import square

        if __name__ == "__main__":
            setup = dict(initializer=treadle.set_num_threads, initargs=[7])
            with {pool} as pool:
                print(pool.submit(treadle.get_num_threads).result())
                print(pool.submit(square().run, "y", dict(x=[[3]])).result())
    """
    assert python(script) == "7\n[[9]]\n"


def test_errors_pickle():
    error = pickle.loads(pickle.dumps(treadle.Stopped("late")))
    assert (type(error), str(error)) == (treadle.Stopped, "late")


def test_a_copy_does_not_load_the_graph_again():
    session = square()
    assert copy.copy(session) is copy.deepcopy([session])[0] is session


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_workers_run_sessions_with_helpers_of_their_own(python, method):
    script = """
        import multiprocessing, sys
        from workloads import helpers, square, square_ones

        inherited = square()

        def work(sent):
            square_ones(inherited)
            square_ones(sent)
            return helpers()

        if __name__ == "__main__":
            square_ones(inherited)
            assert helpers() == 1
            with multiprocessing.get_context(sys.argv[1]).Pool(2) as pool:
                print(*pool.map(work, [inherited] * 3))
    """
    assert python(script, method, TREADLE_NUM_THREADS="2") == "1 1 1\n"


def test_joblib_workers_keep_to_their_share(python):
    script = """
        import joblib, treadle
        from workloads import square, square_ones

        treadle.set_num_threads(8)
        work = joblib.delayed(square_ones)(square())
        with joblib.parallel_config("loky", inner_max_num_threads=1):
            for report in joblib.Parallel(n_jobs=2)([work] * 2):
                print(report["budget"], report["helpers_started"])
    """
    assert python(script) == "1 0\n1 0\n"


def test_cross_validation_workers_keep_to_their_share(python):
    script = """
        import joblib, numpy as np, treadle
        from sklearn.base import BaseEstimator
        from sklearn.model_selection import cross_validate
        from workloads import DEMO

        class Classifier(BaseEstimator):
            def __init__(self, session):
                self.session = session

            def fit(self, images, labels):
                return self

        def judge(classifier, images, labels):
            shapes = classifier.session.run("shape", {"images": images})
            report = treadle.thread_report()
            return {"accuracy": (shapes == labels).mean(), "budget": report["budget"],
                    "helpers": report["helpers_started"]}

        images = np.tile(np.load(DEMO / "images.npy"), (100, 1, 1, 1))
        classifier = Classifier(treadle.Session(DEMO / "shapes.pb"))
        scores = cross_validate(classifier, images, np.arange(400) % 4, scoring=judge, n_jobs=2)
        share = max(joblib.cpu_count() // 2, 1)
        assert (scores["test_accuracy"] == 1).all(), scores
        assert (scores["test_budget"] <= share).all(), scores
        assert (scores["test_helpers"] < share).all(), scores
    """
    python(script)


def test_the_dask_example_scores_on_workers_that_keep_to_their_threads(python, root):
    example, graph = root / "examples/dask/score.py", DEMO / "shapes.pb"
    output = python(example.read_text(), graph, "--images=2500", "--workers=2", "--threads=3")
    counts, *workers = output.splitlines()
    assert len(workers) == 2
    assert all(re.search(r"budget 3, helpers [012]$", worker) for worker in workers)

    images = runpy.run_path(str(example))["make_images"](2500).compute(scheduler="synchronous")
    shapes = treadle.Session(graph).run("shape", {"images": images})
    assert counts.split()[-4:] == [str(count) for count in np.bincount(shapes, minlength=4)]


def test_the_dask_example_takes_a_saved_model(python, root):
    example, model = root / "examples/dask/score.py", unpack("convolution")
    counts = python(example.read_text(), model, "--images=1200", "--workers=1").splitlines()[0]
    images = runpy.run_path(str(example))["make_images"](1200, (8, 8, 2))
    classes = treadle.Model(model).predict(images, batch_size=1000).argmax(axis=1)
    assert counts.split()[-3:] == [str(count) for count in np.bincount(classes, minlength=3)]
