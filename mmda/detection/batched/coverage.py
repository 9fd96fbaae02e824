"""Which Faster R-CNN configs the batched code covers."""

from collections.abc import Iterator
from typing import Any

from mmdet.models import FasterRCNN

_PLAIN_PARTS = {
    "RPNHead", "StandardRoIHead", "SingleRoIExtractor", "AnchorGenerator", "DeltaXYWHBBoxCoder", "MaxIoUAssigner",
    "RandomSampler", "BboxOverlaps2D", "Shared2FCBBoxHead", "Shared4Conv1FCBBoxHead", "ConsistentBBoxHead",
    "CrossEntropyLoss", "RoIVarifocalLoss", "L1Loss", "SmoothL1Loss",
}  # fmt: skip


def uncovered_parts(detector: FasterRCNN) -> Iterator[str]:
    """Names what the batched code would compute differently. Read only the first: later checks rely on earlier ones."""
    rpn_head, roi_head = detector.rpn_head, detector.roi_head
    yield from _foreign(rpn_head, roi_head)
    heads = rpn_head, roi_head.bbox_head
    yield from _foreign(heads[1], rpn_head.prior_generator, roi_head.bbox_roi_extractor)
    if roi_head.with_shared_head or roi_head.with_mask or not heads[1].with_reg:
        yield "RoI head"
    if not rpn_head.use_sigmoid_cls or getattr(heads[1].loss_cls, "use_sigmoid", False) != heads[1].custom_cls_channels:
        yield "classification loss"
    for head in heads:
        coder = head.bbox_coder
        yield from _foreign(coder, head.loss_cls, head.loss_bbox)
        if head.reg_decoded_bbox or any(coder.means) or coder.add_ctr_clamp or not coder.clip_border:
            yield "box coding"
    training: Any = detector.train_cfg or {}
    for cfg in (detector.test_cfg.rpn, detector.test_cfg.rcnn, training.get("rpn_proposal", detector.test_cfg.rpn)):
        if (
            cfg.nms.keys() != {"type", "iou_threshold"}
            or cfg.nms.type != "nms"
            or min(cfg.get("nms_pre", 1), cfg.max_per_img) < 1
        ):
            yield "NMS settings"
    if training:
        if training.rpn.allowed_border >= 0 or max(training.rpn.pos_weight, training.rcnn.pos_weight) > 0:
            yield "allowed_border or pos_weight"
        pairs = (rpn_head.assigner, rpn_head.sampler), (roi_head.bbox_assigner, roi_head.bbox_sampler)
        for assigner, sampler in pairs:
            yield from _foreign(assigner, sampler)
            yield from _foreign(assigner.iou_calculator)
            plain = isinstance(assigner.neg_iou_thr, float) and assigner.gt_max_assign_all
            if not plain or assigner.ignore_iof_thr > 0 or sampler.neg_pos_ub >= 0:
                yield "assignment or sampling"


def _foreign(*parts: object) -> Iterator[str]:
    return (type(part).__name__ for part in parts if type(part).__name__ not in _PLAIN_PARTS)
