"""Evolution and cross-validation for KerasTuner. Importing this imports Keras.

A search passes through four files on its way to a model's `fit`:

1. `tuner.py`: `EvolutionTuner.search` checks its arguments and cuts the folds.
2. `loop.py`: `TrialLoop` asks the oracle for a trial, runs it, and reports its score.
3. `trial_run.py`: `TrialRun` starts the trial's fits, one for each fold and execution.
4. `execution.py`: `Execution` trains one model, on the compiled engine or with Keras.

`oracle.py` chooses each trial's hyperparameters, and knows nothing of training. Afterwards,
`ensembling.py` chooses the trials that `averaging.py` joins in one model.
"""

from mlprga.tuner.oracle import EvolutionOracle
from mlprga.tuner.tuner import EvolutionTuner

__all__ = ["EvolutionOracle", "EvolutionTuner"]
