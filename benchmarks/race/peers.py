"""Other people's models. Each turns the data into its own input, and then trains in stretches.

A stretch ends with a way to read the topics: (topics, pages), or (windows, topics, pages). Only the stretches
are timed. `--every-setting` tries all of a peer's settings, and not only the one that is known to do best.
"""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator, Mapping
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from benchmarks.race.data import Data
from topiclib.core.processes import available_cores

Stretches = Iterator[Callable[[], np.ndarray]]

GROWTH = 1.25  # of the work done, from one score to the next


class Peer(NamedTuple):
    prepare: Callable[..., Stretches]
    rival: str  # which of ours it runs against
    target: float  # the ratio of their times
    settings: list[dict[str, Any]]
    best: Mapping[str, int] = {}  # by corpus, where it is not the first


def _growing() -> Iterator[int]:
    done = 0
    while True:
        yield (step := max(int(done * (GROWTH - 1)), 1))
        done += step


def _tomotopy(
    data: Data, dynamic: bool, workers: int = 0, optimise_every: int = 0, **options: Any
) -> Stretches:
    import tomotopy

    matrix, windows = data.matrix()
    if dynamic:
        model = tomotopy.DTModel(k=data.n_topics, t=int(windows.max()) + 1, seed=1, **options)
    else:
        model = tomotopy.LDAModel(k=data.n_topics, seed=1, **options)
        model.optim_interval = optimise_every
    for row, window in zip(matrix, windows, strict=True):
        words = np.repeat(row.indices, row.data).astype(str).tolist()
        model.add_doc(words, **({"timepoint": int(window)} if dynamic else {}))

    def topics() -> np.ndarray:
        times = [(window,) for window in range(model.num_timepoints)] if dynamic else [()]
        found = np.array([[model.get_topic_word_dist(k, *at) for k in range(model.k)] for at in times])
        return (found if dynamic else found[0])[..., np.argsort(np.array(model.used_vocabs, int))]

    def train() -> Stretches:
        for sweeps in _growing():
            model.train(sweeps, workers=workers or available_cores())
            yield topics

    return train()


def _scikit_learn(data: Data, batch_size: int, **options: Any) -> Stretches:
    from sklearn.decomposition import LatentDirichletAllocation

    matrix = data.matrix(shuffled=True)[0].astype(np.float32)
    size = matrix.shape[0]
    model = LatentDirichletAllocation(
        data.n_topics, total_samples=size, batch_size=batch_size, random_state=1, **options
    )
    batches = [matrix[first : first + batch_size] for first in range(0, size, batch_size)]
    return _in_batches(model.partial_fit, batches, lambda: model.components_)


def _gensim(data: Data, chunksize: int, **options: Any) -> Stretches:
    from gensim.models import LdaModel

    matrix = data.matrix(shuffled=True)[0]
    documents, words = _bags(matrix)
    model = LdaModel(
        None, data.n_topics, words, chunksize=chunksize, eval_every=None, random_state=1, **options
    )

    def update(batch: list[Any]) -> None:
        model.state.numdocs = len(documents) - len(batch)  # or it would take each pass for new documents
        model.update(batch)

    batches = [documents[first : first + chunksize] for first in range(0, len(documents), chunksize)]
    return _in_batches(update, batches, model.get_topics)


def _in_batches(
    update: Callable[[Any], Any], batches: list[Any], topics: Callable[[], np.ndarray]
) -> Stretches:
    numbers = count()
    for steps in _growing():
        for _ in range(steps):
            update(batches[next(numbers) % len(batches)])
        yield topics


def _bags(matrix: Any) -> tuple[list[Any], dict[int, str]]:
    documents = [list(zip(row.indices.tolist(), row.data.tolist(), strict=True)) for row in matrix]
    return documents, {page: str(page) for page in range(matrix.shape[1])}


def _gensim_sequence(data: Data, **options: Any) -> Stretches:
    """Its constructor starts from an LDA. The steps of its loop of EM follow, so that each can be scored."""
    from gensim.models import LdaSeqModel

    class Started(LdaSeqModel):
        def fit_lda_seq(self, *arguments: Any) -> None:
            pass

    matrix, windows = data.matrix()
    documents, words = _bags(matrix[np.argsort(windows, kind="stable")])
    sizes = np.bincount(windows).tolist()

    def train() -> Stretches:
        model = Started(documents, sizes, words, num_topics=data.n_topics, random_state=1, **options)

        def topics() -> np.ndarray:
            return np.exp([chain.e_log_prob for chain in model.topic_chains]).transpose(2, 0, 1)

        yield topics
        for step in count():
            sums = [np.zeros((len(words), len(sizes))) for _ in range(data.n_topics)]
            mixes, bounds = (np.zeros((len(documents), data.n_topics + extra)) for extra in (0, 1))
            model.lda_seq_infer(documents, sums, mixes, bounds, step, 25, 100)
            model.fit_lda_seq_topics(sums)
            yield topics

    return train()


def _mllib(data: Data, optimizer: str, alpha: float, eta: float, **options: Any) -> Stretches:
    """Python's wrapper shows only the last iteration, so this drives the optimiser in the JVM."""
    from pyspark.ml.linalg import SparseVector
    from pyspark.mllib.common import _java2py

    from benchmarks.race.ours import spark_frame

    spark = spark_frame(data, {"spark.driver.memory": "8g"}).sparkSession
    matrix = data.matrix()[0]
    context = spark.sparkContext
    size = matrix.shape[1]
    context.setCheckpointDir(tempfile.mkdtemp(dir="."))
    vectors = [(SparseVector(size, row.indices, row.data),) for row in matrix]
    frame = spark.createDataFrame(context.parallelize(vectors, available_cores()), ["features"])
    jvm: Any = spark._jvm
    wrapper = getattr(getattr(jvm.org.apache.spark.ml.clustering, "LDA$"), "MODULE$")
    documents = wrapper.getOldDataset(frame._jdf, "features").cache()
    documents.count()
    lda = jvm.org.apache.spark.mllib.clustering.LDA().setOptimizer(optimizer).setK(data.n_topics).setSeed(1)
    solver = lda.setDocConcentration(alpha).setTopicConcentration(eta).getOptimizer()
    for name, value in options.items():
        getattr(solver, f"set{name}")(value)

    def topics() -> np.ndarray:
        model = solver.getLDAModel(context._gateway.new_array(jvm.double, 0))
        return _java2py(context, model.topicsMatrix()).toArray().T + (eta - 1 if optimizer == "em" else 0)

    def train() -> Stretches:
        solver.initialize(documents, lda)
        for steps in _growing():
            for _ in range(steps):
                solver.next()
            yield topics

    return train()


_GIBBS = {"dynamic": False, "alpha": 0.1, "eta": 0.05}
_SCIKIT = {"doc_topic_prior": 0.5, "topic_word_prior": 0.5, "learning_offset": 4.0, "learning_decay": 0.51}
_GENSIM = {"alpha": 0.5, "eta": 0.5, "offset": 4.0}
_ONLINE = {"optimizer": "online", "alpha": 0.5, "eta": 0.5, "Tau0": 4.0, "MiniBatchFraction": 0.05}
_EM = {"optimizer": "em", "alpha": 1.5, "eta": 1.05}
_DTM = {"dynamic": True, "eta_var": 2}

PEERS = {
    "tomotopy": Peer(
        _tomotopy, "LDA", 10, [_GIBBS, _GIBBS | {"optimise_every": 10}, _GIBBS | {"alpha": 0.03}]
    ),
    "scikit-learn": Peer(
        _scikit_learn,
        "LDA",
        30,
        [
            _SCIKIT | {"batch_size": 2048},
            _SCIKIT | {"batch_size": 512},
            _SCIKIT | {"batch_size": 2048, "doc_topic_prior": 0.1, "topic_word_prior": 0.05},
        ],
        {"abstracts": 1},
    ),
    "gensim": Peer(
        _gensim,
        "LDA",
        30,
        [
            _GENSIM | {"chunksize": 2000},
            _GENSIM | {"chunksize": 500},
            _GENSIM | {"chunksize": 2000, "alpha": 0.1, "eta": 0.05},
        ],
        {"abstracts": 1},
    ),
    "MLlib online": Peer(_mllib, "LDA on Spark", 20, [_ONLINE, _ONLINE | {"alpha": 0.1, "eta": 0.05}]),
    "MLlib EM": Peer(_mllib, "LDA on Spark", 20, [_EM, _EM | {"alpha": 1.1}]),
    "tomotopy DTModel": Peer(
        _tomotopy,
        "hypergraph",
        5,
        [_DTM | {"lr_a": 0.1}, _DTM | {"lr_a": 0.5}, {"dynamic": True}],
        {"retail": 1},
    ),
    "gensim LdaSeqModel": Peer(_gensim_sequence, "hypergraph", 100, [{"passes": 10}]),
}
