"""Object detection with no target labels. Importing this registers its parts."""

from mmda.detection.batched.faster_rcnn import BatchedFasterRCNN
from mmda.detection.detector import DomainAdaptiveDetector
from mmda.detection.heads import ConsistentBBoxHead, LastLevel
from mmda.detection.metric import AP50Metric
from mmda.detection.objectives.contrastive import ObjectContrastiveLoss
from mmda.detection.objectives.pseudo_label import PseudoLabelLoss
from mmda.detection.teacher import TeacherEMAHook

__all__ = [
    "AP50Metric",
    "BatchedFasterRCNN",
    "ConsistentBBoxHead",
    "DomainAdaptiveDetector",
    "LastLevel",
    "ObjectContrastiveLoss",
    "PseudoLabelLoss",
    "TeacherEMAHook",
]
