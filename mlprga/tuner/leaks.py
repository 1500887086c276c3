"""Freeing what TensorFlow keeps of a model after Keras has let it go."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def forgetting_graphs() -> Iterator[None]:
    """Every traced training step registers a custom gradient, globally and for ever, that holds its whole graph.

    TensorFlow has no public way to remove one.
    """
    operations = sys.modules.get("tensorflow.python.framework.ops")
    registry = getattr(getattr(operations, "_gradient_registry", None), "_registry", {})
    before = set(registry)
    try:
        yield
    finally:
        for name in set(registry) - before:
            if name.startswith("CustomGradient-"):
                del registry[name]
