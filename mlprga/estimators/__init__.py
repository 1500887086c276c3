"""The scikit-learn estimators.

Each of the four is itself and `TableEstimator`, which holds a fitted model and answers from it.
Training is done by plain functions, which read an estimator's parameters and return a `FitResult`.
To follow `MLPRGAClassifier.fit`, read `searching.fit` and then `search.hyperparameters.tune`.
"""
