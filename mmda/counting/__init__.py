"""Counting with a handful of target labels. Importing this registers its parts."""

from mmda.counting.adversarial import AdversarialAdaptationHook
from mmda.counting.baselines import DANNRegressor, LabelMean
from mmda.counting.calibration import CountUnitHook, IntervalHook
from mmda.counting.canvases import BlobCanvases, CountCanvases
from mmda.counting.density import DensityCounter
from mmda.counting.fitting import DensityFitHook
from mmda.counting.frozen import HeadTrainLoop
from mmda.counting.heads import DenseHead, SigmoidSumHead
from mmda.counting.labels import MarkedImages
from mmda.counting.local import LocalCounter
from mmda.counting.metric import CountMetric
from mmda.counting.regressor import ImageRegressor, LabelRangeHook
from mmda.counting.stopping import AlignmentEarlyStoppingHook
from mmda.counting.transforms import MaskRoi, PackCount, PackInfo, RandomTurn, StretchContrast

__all__ = [
    "AdversarialAdaptationHook",
    "AlignmentEarlyStoppingHook",
    "BlobCanvases",
    "CountCanvases",
    "CountMetric",
    "CountUnitHook",
    "DANNRegressor",
    "DenseHead",
    "DensityCounter",
    "DensityFitHook",
    "HeadTrainLoop",
    "ImageRegressor",
    "IntervalHook",
    "LabelMean",
    "LabelRangeHook",
    "LocalCounter",
    "MarkedImages",
    "MaskRoi",
    "PackCount",
    "PackInfo",
    "RandomTurn",
    "SigmoidSumHead",
    "StretchContrast",
]
