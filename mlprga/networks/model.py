"""A trained network together with the scaling of its inputs."""

from dataclasses import dataclass

import numpy as np

from mlprga.networks.network import Network
from mlprga.networks.scaling import Scaler
from mlprga.networks.stack import Stack


@dataclass(frozen=True, eq=False)
class Model:
    scaler: Scaler
    network: Network | Stack

    def predict(self, matrix: np.ndarray) -> np.ndarray:
        return self.network.predict(self.scaler.transform(matrix))
