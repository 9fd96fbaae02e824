"""Object detection with no target labels. Importing this registers its parts."""

from mmda.compat.heads import mend_ssd_head
from mmda.detection.backbones import FoundationFusion, TimmPyramid
from mmda.detection.batched.faster_rcnn import BatchedFasterRCNN
from mmda.detection.budget import TimeBudgetHook
from mmda.detection.crops import CropAroundObject
from mmda.detection.detector import DomainAdaptiveDetector
from mmda.detection.fcos import ConsistentFCOSHead
from mmda.detection.heads import ConsistentBBoxHead, LastLevel
from mmda.detection.hugging_face import TransformersDetector
from mmda.detection.metric import AP50Metric
from mmda.detection.objectives.adversarial import AdversarialFeatureLoss
from mmda.detection.objectives.contrastive import ObjectContrastiveLoss
from mmda.detection.objectives.distillation import DistillationLoss
from mmda.detection.objectives.pseudo_label import PseudoLabelLoss
from mmda.detection.objectives.supervised import SupervisedLoss
from mmda.detection.selection import TeacherSelectionHook
from mmda.detection.teacher import TeacherEMAHook
from mmda.detection.thresholds import AdaptiveThreshold, BoundedThreshold

mend_ssd_head()

__all__ = [
    "AP50Metric",
    "AdaptiveThreshold",
    "AdversarialFeatureLoss",
    "BatchedFasterRCNN",
    "BoundedThreshold",
    "ConsistentBBoxHead",
    "ConsistentFCOSHead",
    "CropAroundObject",
    "DistillationLoss",
    "DomainAdaptiveDetector",
    "FoundationFusion",
    "LastLevel",
    "ObjectContrastiveLoss",
    "PseudoLabelLoss",
    "SupervisedLoss",
    "TeacherEMAHook",
    "TeacherSelectionHook",
    "TimeBudgetHook",
    "TimmPyramid",
    "TransformersDetector",
]
