"""The equations: tensors in, tensors out."""

from mmda.ops.boxes import peer_iou, project_boxes
from mmda.ops.contrastive import changed_share, object_contrastive_loss
from mmda.ops.fourier import fourier_mix

__all__ = ["changed_share", "fourier_mix", "object_contrastive_loss", "peer_iou", "project_boxes"]
