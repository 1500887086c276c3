"""The operations of a network, by Keras's names. Each file has all that there is to know of one.

docs/guides/extending.md shows how to add one.
"""

from mlprga.networks.layers.activation import ACTIVATIONS, Activation
from mlprga.networks.layers.add import Add
from mlprga.networks.layers.average_pooling import AveragePooling
from mlprga.networks.layers.base import Layer
from mlprga.networks.layers.batch_normalization import BatchNormalization
from mlprga.networks.layers.bidirectional import Bidirectional
from mlprga.networks.layers.concatenate import Concatenate
from mlprga.networks.layers.convolution import Convolution
from mlprga.networks.layers.dense import Dense
from mlprga.networks.layers.dropout import Dropout
from mlprga.networks.layers.embedding import Embedding
from mlprga.networks.layers.global_pooling import GlobalPooling
from mlprga.networks.layers.layer_normalization import LayerNormalization
from mlprga.networks.layers.leaky_relu import LeakyReLU
from mlprga.networks.layers.max_pooling import MaxPooling
from mlprga.networks.layers.multiply import Multiply
from mlprga.networks.layers.recurrent import Recurrent
from mlprga.networks.layers.repeat_vector import RepeatVector
from mlprga.networks.layers.rescaling import Rescaling
from mlprga.networks.layers.reshape import Reshape
from mlprga.networks.layers.softmax import Softmax
from mlprga.networks.layers.spatial_dropout import SpatialDropout
from mlprga.networks.layers.target_bounds import Exponential, Floor

# Every class that is imported above, by its name in a model file.
LAYERS: dict[str, type[Layer]] = {each.kind: each for each in Layer.__subclasses__()}
