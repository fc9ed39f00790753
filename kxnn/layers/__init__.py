"""The Keras layers that the zoo's models are made of. They compose into your own models too."""

from kxnn.layers.combination import SparseCombination
from kxnn.layers.encoder import FeatureEncoder
from kxnn.layers.pair_subnetworks import PairSubnetworks
from kxnn.layers.projection import Projection
from kxnn.layers.subnetworks import Subnetworks

__all__ = ["FeatureEncoder", "PairSubnetworks", "Projection", "SparseCombination", "Subnetworks"]
