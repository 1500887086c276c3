"""Which engine a search gets."""

from mlprga.engines.dataset import EncodedDataset
from mlprga.engines.engine import Engine

ENGINES = ("auto", "cpu", "batched", "keras")


def engine_named(name: str, dataset: EncodedDataset, n_jobs: int | None) -> Engine:
    """Return the engine with one of the names in `ENGINES`, ready to train on `dataset`.

    "auto" means "cpu", since no measurement yet says from what size a GPU is faster.
    """
    if name != "batched":
        return Engine("cpu" if name == "auto" else name, dataset, n_jobs)
    from mlprga.engines.batched.batched_engine import BatchedEngine  # which imports Keras

    return BatchedEngine(name, dataset, n_jobs)
