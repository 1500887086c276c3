"""The model file: a zip archive of JSON and arrays, with no pickle."""

import json
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from mlprga.migrations.model_format_1 import to_format_2
from mlprga.migrations.model_format_2 import to_format_3
from mlprga.storage.parameters import preset_equal_to
from mlprga.storage.values import builders, from_json, to_json

FORMAT_VERSION = 3
_MOST_BYTES = 4 * 2**30
_MOST_JSON_BYTES = 64 * 2**20


class _Refused(ValueError):
    """The file is not opened, for a known reason. The message follows its path in a sentence."""


def write_model(document: dict[str, Any], path: Path) -> None:
    """Write a document of plain data: its arrays as `0.npy` and so on, the rest as `model.json`."""
    arrays: list[np.ndarray] = []
    text = json.dumps({"format": "mlprga", "version": FORMAT_VERSION} | to_json(document, arrays))
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model.json", text, zipfile.ZIP_DEFLATED)
        for number, array in enumerate(arrays):
            with archive.open(f"{number}.npy", "w", force_zip64=array.nbytes > 2**30) as file:
                np.save(file, array, allow_pickle=False)


@contextmanager
def reading_model(path: str | os.PathLike[str]) -> Iterator[dict[str, Any]]:
    """Yield the file's document, in today's format.

    Whatever goes wrong inside the `with` block is raised as a ValueError about damage to the file.
    """
    with Path(path).open("rb") as file:  # outside, so that a missing file is not called damaged
        try:
            with zipfile.ZipFile(file) as archive:
                yield _document(archive)
        except _Refused as error:
            raise ValueError(f"{path} {error}.") from None
        except Exception as error:
            raise ValueError(
                f"{path} is cut off, damaged, or not a file that mlprga.save wrote; "
                "or it has a layer unknown here."
            ) from error


def _document(archive: zipfile.ZipFile) -> dict[str, Any]:
    sizes = {member.filename: member.file_size for member in archive.infolist()}
    if "model.weights.h5" in sizes:
        raise _Refused(
            "is a Keras model: open it with keras.models.load_model, or give the .mlprga file"
        )
    if sum(sizes.values()) > _MOST_BYTES or sizes["model.json"] > _MOST_JSON_BYTES:
        raise _Refused("unpacks to more than the limit of 4 GB, or of 64 MB of JSON")
    document = json.loads(archive.read("model.json"))
    if document["format"] != "mlprga":
        raise _Refused("is not a file that mlprga.save wrote")
    version = document["version"]
    if version > FORMAT_VERSION:
        raise _Refused(f"has format version {version}, from a newer mlprga. Upgrade to open it")
    build = builders(lambda number: np.load(archive.open(f"{number}.npy"), allow_pickle=False))
    if version == 1:
        return to_format_3(to_format_2(document, build, preset_equal_to))
    document = from_json(document, build)
    return to_format_3(document) if version == 2 else document
