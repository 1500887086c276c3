"""Reading files, encoding columns and making folds."""
