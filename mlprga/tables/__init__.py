"""From files and DataFrames to a network's inputs, with every fitted step; and folds."""
