"""The equations: tensors in, tensors out."""

from mmda.ops.adversarial import bernoulli_kl, discriminator_loss, generator_loss, ggo, reverse_gradient, spread
from mmda.ops.boxes import peer_iou, project_boxes
from mmda.ops.contrastive import changed_share, object_contrastive_loss
from mmda.ops.distances import a_distance, squared_mmd
from mmda.ops.fourier import fourier_mix

__all__ = [
    "a_distance",
    "bernoulli_kl",
    "changed_share",
    "discriminator_loss",
    "fourier_mix",
    "generator_loss",
    "ggo",
    "object_contrastive_loss",
    "peer_iou",
    "project_boxes",
    "reverse_gradient",
    "spread",
    "squared_mmd",
]
