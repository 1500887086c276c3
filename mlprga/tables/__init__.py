"""The way from a user's table to a network's inputs, in four steps.

1. `files` reads a file into a DataFrame of cells. Only the command line needs it.
2. `columns` decides what each column holds, and parses its cells.
3. `encodings` turns the columns into a matrix of inputs. `fit` starts at its `table.py`.
4. `folds` cuts the rows for cross-validation.
"""
