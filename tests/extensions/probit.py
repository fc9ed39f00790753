"""A family with a link that is not canonical, written as the architecture page says."""

from dataclasses import dataclass

import keras
import tensorflow as tf
from scipy import special

import kxnn


@keras.saving.register_keras_serializable("tests")
@dataclass(frozen=True)
class Probit(kxnn.families.Family):
    name = "probit"
    link_name = "probit"
    loss_name = "log loss"
    nats_per_loss = 1.0
    has_classes = True

    def link(self, mean):
        return special.ndtri(mean)

    def mean(self, eta):
        return tf.math.erfc(-eta / 2**0.5) / 2

    def loss(self, y, eta):
        return -y * tf.math.log(self.mean(eta) + 1e-300) - (1 - y) * tf.math.log(
            self.mean(-eta) + 1e-300
        )

    def variance(self, mean):
        return mean * (1 - mean)
