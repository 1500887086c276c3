"""A saved model as the commands use it: with what it knows of its training file, to read others."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mlprga.cli.file_options import file_options
from mlprga.cli.target import exposure_named
from mlprga.estimators.new_rows import ParsedRows, exposure_of, parse_rows
from mlprga.estimators.saving import load_with_parts
from mlprga.migrations.model_format_1 import training_separator, with_its_gaps
from mlprga.tables.files.reading import Cells, read_cells


class SavedModel:
    """The `estimator` of a model file, and the `layout` of the file that it was trained on.

    The layout is `Problem.reading`. It is empty for a model that was trained in Python.
    """

    def __init__(self, path: Path) -> None:
        self.estimator, self._fitted = load_with_parts(path)
        self.layout = self._fitted.file_layout

    def read_file(self, options: Namespace) -> Cells:
        """Read the file `options.data`, as the training file was read unless an option differs."""
        given = file_options(options)
        had_header = self.layout.get("header") is not False
        has_header = had_header if given.header is None else given.header
        cells = read_cells(options.data, replace(given, header=has_header))
        separator = cells.conventions.separator
        if separator == training_separator(self.layout, separator):
            # It then says nothing new of how numbers are written.
            cells = replace(cells, conventions=replace(cells.conventions, separator=None))
        return cells if has_header or cells.has_own_names else self._named_by_position(cells)

    def table_of(self, cells: Cells) -> Any:
        """Return a file's cells as the X of the estimator's methods."""
        return with_its_gaps(cells.frame, self._fitted.schema)

    def parse(self, cells: Cells) -> ParsedRows:
        """Read a file's cells by its conventions, once for all that the estimator is asked."""
        return parse_rows(self._fitted, self.table_of(cells), self.estimator, cells.conventions)

    def exposure_keyword(self, parsed: ParsedRows, option: str | None) -> dict[str, Any]:
        """Return the rows' exposure as a keyword for `predict`, by the `option` --exposure."""
        if not (option or self._fitted.exposure):
            return {}
        named = option and exposure_named(option, parsed.whole)
        return {"exposure": exposure_of(parsed, named, self._fitted)}

    def target_spreads(self) -> np.ndarray:
        """Return each numeric target's standard deviation. A count's is taken as infinite."""
        _, spread = self._fitted.target_units or (0.0, 1.0)
        return np.atleast_1d(np.inf if self._fitted.exposure else spread)

    def _named_by_position(self, cells: Cells) -> Cells:
        """Give a file without a header the training file's names, or as many of them as fit.

        It may lack the targets, or all that are no inputs: the weight, groups and dropped ones too.
        """
        model = self.estimator
        features = getattr(model, "feature_names_in_", range(model.n_features_in_))
        trained = self.layout.get("columns") or list(features)
        target = self.layout.get("target")
        targets = target if isinstance(target, list) else [target]
        n_columns = cells.frame.shape[1]
        not_inputs = self.layout.get("not_inputs", [])
        exposure = self._fitted.exposure and self._fitted.exposure.column
        for absent in ([], targets, not_inputs, [*not_inputs, exposure]):
            names = [name for name in trained if name not in absent]
            if len(names) == n_columns:
                return replace(cells, frame=cells.frame.set_axis(names, axis=1))
        raise ValueError(
            f"{cells.path} has {n_columns} columns and no header, but the training file had "
            f"{len(trained)}. Give those, with or without the target, or add a header."
        )
