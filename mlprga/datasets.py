"""The papers' seven data sets, from the UCI Machine Learning Repository (CC BY 4.0)."""

import os
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from sklearn import datasets as bundled

# In a notebook without ipywidgets, pooch's progress bar warns as it is imported.
with warnings.catch_warnings(action="ignore"):
    import pooch

UCI = "https://archive.ics.uci.edu/ml/machine-learning-databases/"


class Dataset(NamedTuple):
    """A table's inputs and classes, with the line that credits its creators."""

    X: pd.DataFrame
    y: pd.Series
    positive: str | None  # the class that sensitivity is about, where there are two
    credit: str


@dataclass(frozen=True)
class _UCIFile:
    """A CSV file that is downloaded from UCI, since scikit-learn does not bring it."""

    address: str  # below `UCI`
    sha256: str
    columns: tuple[str, ...]
    classes: dict[str, str]  # our name for each of the file's labels
    has_header: bool = False


_NUCLEI = (
    "radius",
    "texture",
    "perimeter",
    "area",
    "smoothness",
    "compactness",
    "concavity",
    "concave points",
    "symmetry",
    "fractal dimension",
)
_WDBC = tuple(form.format(name) for form in ("mean {}", "{} error", "worst {}") for name in _NUCLEI)
_WBCD = (
    "clump thickness",
    "cell size uniformity",
    "cell shape uniformity",
    "marginal adhesion",
    "epithelial cell size",
    "bare nuclei",
    "bland chromatin",
    "normal nucleoli",
    "mitoses",
)
_BCCD = ("age", "BMI", "glucose", "insulin", "HOMA", "leptin", "adiponectin", "resistin", "MCP-1")
_HISTORY = (
    "on_thyroxine",
    "query_on_thyroxine",
    "on_antithyroid_medication",
    "thyroid_surgery",
    "query_hypothyroid",
    "query_hyperthyroid",
    "pregnant",
    "sick",
    "tumor",
    "lithium",
    "goitre",
)
_ASSAYS = tuple(
    name + end for name in ("TSH", "T3", "TT4", "T4U", "FTI", "TBG") for end in ("_measured", "")
)

_FILES = {
    "wbcd": _UCIFile(
        address="breast-cancer-wisconsin/breast-cancer-wisconsin.data",
        sha256="402c585309c399237740f635ef9919dc512cca12cbeb20de5e563a4593f22b64",
        columns=("id", *_WBCD, "class"),
        classes={"2": "benign", "4": "malignant"},
    ),
    "wpbc": _UCIFile(
        address="breast-cancer-wisconsin/wpbc.data",
        sha256="f2bd5ccdb6086fa832370dc043319907430cf6bfcfd3b96a3961a357be345c8e",
        columns=("id", "class", "time", *_WDBC, "tumour size", "lymph node status"),
        classes={"N": "no recurrence", "R": "recurrence"},
    ),
    "bccd": _UCIFile(
        address="00451/dataR2.csv",
        sha256="68c56c7e7a38dfff1046a8b35e5b3afc17229eff7fb9d8dca7053442b1c37e7e",
        columns=(*_BCCD, "class"),
        classes={"1": "healthy", "2": "patient"},
        has_header=True,
    ),
    "hypothyroid": _UCIFile(
        address="thyroid-disease/hypothyroid.data",
        sha256="ffba466e9844cf7d6d8fde1f89209c6ab1d583c865abb449bb6ab8c70875f4c4",
        columns=("class", "age", "sex", *_HISTORY, *_ASSAYS),
        classes={"negative": "negative", "hypothyroid": "hypothyroid"},
    ),
}
_BUNDLED = {
    "iris": bundled.load_iris,
    "wine": bundled.load_wine,
    "wdbc": bundled.load_breast_cancer,
}
_POSITIVE_CLASSES = {
    "wdbc": "malignant",
    "wbcd": "malignant",
    "wpbc": "recurrence",
    "bccd": "patient",
    "hypothyroid": "hypothyroid",
}
_CREDITS = {  # the creators, and the end of the DOI
    "iris": ("Fisher", "C56C76"),
    "wine": ("Aeberhard and Forina", "C5PC7J"),
    "wdbc": ("Wolberg, Street and Mangasarian", "C5DW2B"),
    "wbcd": ("Wolberg and Mangasarian", "C5HP4Z"),
    "wpbc": ("Wolberg, Street and Mangasarian", "C5GK50"),
    "bccd": ("Patrício, Pereira, Crisóstomo, Matafome, Seiça and Caramelo", "C52P59"),
    "hypothyroid": ("Quinlan and the Garavan Institute", "C5D010"),
}
NAMES = tuple(_CREDITS)


def load(name: str, *, with_time: bool = False) -> Dataset:
    """Load one of the papers' data sets, without its id column.

    scikit-learn brings iris, wine and wdbc. The others are read from the folder in the environment
    variable MLPRGA_DATA, or else downloaded once.

    wpbc's `time` is the time to recurrence or the time free of it, so it gives the class away. It
    is left out unless `with_time` is set.

    Parameters
    ----------
    name : "iris", "wine", "wdbc", "wbcd", "wpbc", "bccd" or "hypothyroid"
    with_time : bool

    Returns
    -------
    Dataset
        `X`, `y`, the `positive` class where there are two, and the `credit`.

    Examples
    --------
    >>> X, y, positive, credit = datasets.load("wdbc")
    """
    if name not in NAMES:
        raise ValueError(f"There is no data set {name!r}. The names are: {', '.join(NAMES)}.")
    frame = _read(_FILES[name]) if name in _FILES else _read_bundled(name)
    unwanted = ["class", "id"] if with_time else ["class", "id", "time"]
    X = frame.drop(columns=unwanted, errors="ignore")
    creators, doi = _CREDITS[name]
    credit = f"{creators}; UCI Machine Learning Repository, doi:10.24432/{doi}, CC BY 4.0"
    return Dataset(X, frame["class"], _POSITIVE_CLASSES.get(name), credit)


def _read_bundled(name: str) -> pd.DataFrame:
    bunch = _BUNDLED[name](as_frame=True)
    names = [str(label) for label in bunch.target_names]
    if name == "wine":  # UCI numbers them from 1, and names none
        names = ["cultivar 1", "cultivar 2", "cultivar 3"]
    return bunch.data.assign(**{"class": bunch.target.map(dict(enumerate(names)))})


def _read(file: _UCIFile) -> pd.DataFrame:
    frame = pd.read_csv(
        _fetch(file),
        names=file.columns,
        skiprows=int(file.has_header),
        na_values="?",
        dtype={"class": str},
    )
    return frame.assign(**{"class": frame["class"].map(file.classes)})


def _fetch(file: _UCIFile) -> Path:
    """Return the path of a copy with the right hash: in MLPRGA_DATA, or else in the cache."""
    name = Path(file.address).name
    url = UCI + file.address
    cache = pooch.os_cache("mlprga")
    folder = os.environ.get("MLPRGA_DATA", "")
    local = Path(folder, name)
    if folder and local.exists():
        if pooch.file_hash(str(local)) != file.sha256:
            raise OSError(f"{local} is not UCI's {name}: its hash differs. Replace it with {url}")
        return local
    try:
        return Path(pooch.retrieve(url, f"sha256:{file.sha256}", name, cache))
    except (OSError, ValueError) as error:  # pooch raises ValueError for a wrong hash
        cause = "its hash is wrong" if isinstance(error, ValueError) else type(error).__name__
        raise OSError(
            f"Could not download {name} ({cause}). Get it from {url} and put it in {cache}, "
            "or in a folder named by the environment variable MLPRGA_DATA."
        ) from error
