"""The model file: a zip archive of JSON and arrays, with no pickle."""

import json
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from mlprga.storage import format_1, format_2
from mlprga.storage.values import builders, from_json, to_json

FORMAT_VERSION = 3
_MOST_BYTES, _MOST_JSON_BYTES = 4 * 2**30, 64 * 2**20


class _Refused(ValueError):
    pass


def write_model(document: dict[str, Any], path: Path) -> None:
    arrays: list[np.ndarray] = []
    text = json.dumps({"format": "mlprga", "version": FORMAT_VERSION} | to_json(document, arrays))
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model.json", text, zipfile.ZIP_DEFLATED)
        for number, array in enumerate(arrays):
            with archive.open(f"{number}.npy", "w", force_zip64=array.nbytes > 2**30) as file:
                np.save(file, array, allow_pickle=False)


@contextmanager
def reading_model(path: str | os.PathLike[str]) -> Iterator[dict[str, Any]]:
    """The document, as of today's format. Whatever then goes wrong with it is reported as damage to the file."""
    with open(path, "rb") as file:  # noqa: PTH123  (so that a missing file is not called a damaged one)
        try:
            with zipfile.ZipFile(file) as archive:
                yield _document(archive)
        except _Refused as error:
            raise ValueError(f"{path} {error}.") from None
        except Exception as error:
            causes = "is cut off, damaged, or not a file that mlprga.save wrote; or it has a layer unknown here"
            raise ValueError(f"{path} {causes}.") from error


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
    if document["version"] > FORMAT_VERSION:
        raise _Refused(
            f"has format version {document['version']}, from a newer mlprga. Upgrade to open it"
        )

    def read_array(number: int) -> np.ndarray:
        return np.load(archive.open(f"{number}.npy"), allow_pickle=False)

    if document["version"] == 1:
        return format_2.converted(format_1.converted(document, read_array))
    document = from_json(document, builders(read_array))
    return format_2.converted(document) if document["version"] == 2 else document
