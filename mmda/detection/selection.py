"""Choosing among a run's teachers without target labels."""

import copy
from collections.abc import Iterator
from typing import Any

import torch
import torch.nn.functional as F
from mmengine.dataset import pseudo_collate
from mmengine.dist import all_reduce
from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmda.detection.box_detectors import dense_parts
from mmda.engine.precision import mixed_precision
from mmda.engine.runners import model_of
from mmda.errors import InputError
from mmda.ops.boxes import mirrored
from mmda.ops.stability import Found, box_masses, stability_score
from mmda.registry import DATASETS, HOOKS
from mmda.sampling import evenly

_SHRINK, _BATCH = 0.8, 4
_LEAST_STARTING_RECALL = 0.75
"""Of the chosen teacher's stable boxes. A first teacher with fewer misses objects, and a mean with it would too."""


@HOOKS.register_module()
class TeacherSelectionHook(Hook):
    """Scores the teacher on unlabelled target images, from before the first step on, and ends with the best one.

    The score is `stability_score`, between each image and a smaller mirror image of it. Its state is part of the
    checkpoint.

    Args:
        images: A dataset of target images, with the pipeline of prediction.
        size: How many of them to use.
        checks: How often to score after the start, at even distances.
        tolerance: Scores within this share of the best count as equal to it, and the latest of them wins.
        collapse: Training stops when two scores in a row are below this share of the best.
        start_share: The delivered weights take this share from the first teacher's. Self-training raises the scores
            of a recurring false object to those of true ones, which stability cannot show, and the mean keeps much of
            the first teacher's ranking. It is left out if that one had under three quarters as many stable boxes, if
            the mean scores worse than both, or if the mean loses over half of a class's stable boxes.
    """

    priority = "BELOW_NORMAL"  # After the teacher's update.

    def __init__(
        self,
        images: dict,
        size: int = 64,
        checks: int = 10,
        tolerance: float = 0.02,
        collapse: float = 0.5,
        start_share: float = 0.0,
    ) -> None:
        if min(size, checks) < 1:
            raise InputError("Choosing a teacher needs an image and a check. To keep the last one, set selection=None.")
        if not 0 <= start_share <= 1:
            raise InputError(f"start_share must be between 0 and 1, not {start_share}.")
        self.images, self.size, self.checks = images, size, checks
        self.tolerance, self.collapse, self.start_share = tolerance, collapse, start_share
        self.state: dict[str, Any] = dict(most=None, masses=None, iteration=None, weights=None, collapsed=0)

    def before_train(self, runner: Runner) -> None:
        dataset = DATASETS.build(self.images)
        chosen = evenly(range(len(dataset)), self.size)
        self.items = [dataset[index] for index in chosen[runner.rank :: runner.world_size]]
        if runner.iter == 0:
            self._judge(runner, 0)
            if self.start_share:
                self.state["start"] = {key: self.state[key] for key in ("weights", "chosen_masses")}

    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        done = runner.iter + 1
        if done * self.checks // runner.max_iters > runner.iter * self.checks // runner.max_iters:
            self._judge(runner, done)

    def after_train(self, runner: Runner) -> None:
        model = model_of(runner)
        model.teacher.load_state_dict(self.state["weights"])
        if self.state["iteration"] and "start" in self.state and self._averaged_with_start(model):
            runner.visualizer.add_scalars({"selection/start_share": self.start_share}, step=runner.iter)
            runner.logger.info(f"The delivered weights take a share of {self.start_share} from the first teacher's.")
        if self.state["iteration"] != runner.iter:
            runner.logger.warning(f"Kept the teacher of iteration {self.state['iteration']}: later ones scored worse.")

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        checkpoint["selection"] = self.state

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        if runner._resume:
            self.state = checkpoint["selection"]

    def _averaged_with_start(self, model: Any) -> bool:
        """Replace the chosen teacher by its mean with the first, and return whether that mean has stayed."""
        start, state = self.state["start"], self.state
        first, chosen = start["chosen_masses"].cpu(), state["chosen_masses"].cpu()
        if first[0].sum() < _LEAST_STARTING_RECALL * chosen[0].sum():
            return False
        model.teacher.load_state_dict(
            {
                key: value.cpu().lerp(start["weights"][key].cpu(), self.start_share)
                if value.is_floating_point()
                else value
                for key, value in state["weights"].items()
            }
        )
        # Weights that lie far apart may have nothing useful between them.
        mean = self._masses(model)
        *of_ends, of_mean = (stability_score(masses, state["most"].cpu()) for masses in (first, chosen, mean))
        loses_a_class = ((2 * mean[0] < chosen[0]) & (chosen[0] >= 1)).any()
        if loses_a_class or of_mean < (1 - self.tolerance) * min(of_ends):
            model.teacher.load_state_dict(state["weights"])
            return False
        return True

    def _judge(self, runner: Runner, iteration: int) -> None:
        model, state = model_of(runner), self.state
        masses = self._masses(model)
        state["most"] = masses[0] if state["most"] is None else torch.maximum(masses[0], state["most"].cpu())
        score = stability_score(masses, state["most"])
        best = -1.0 if state["masses"] is None else stability_score(state["masses"].cpu(), state["most"])
        if score >= best:
            state["masses"] = masses
        if score >= (1 - self.tolerance) * best:
            weights = {key: value.to("cpu", copy=True) for key, value in model.teacher.state_dict().items()}
            state.update(iteration=iteration, weights=weights, chosen_masses=masses)
        state["collapsed"] = state["collapsed"] + 1 if score < self.collapse * best else 0

        scalars = {"selection/stable_boxes": masses[0].sum().item(), "selection/all_boxes": masses[1].sum().item()}
        runner.visualizer.add_scalars({**scalars, "selection/chosen_iteration": state["iteration"]}, step=iteration)
        runner.logger.info(f"Iteration {iteration}: stability {score:.3f}; the best is {max(score, best):.3f}")
        if state["collapsed"] >= 2:
            runner.logger.warning("The teacher has collapsed, so training stops here.")
            runner.train_loop.stop_training = True

    def _masses(self, model: Any) -> torch.Tensor:
        """The teacher's `box_masses`, summed over all ranks' images."""
        masses = torch.zeros(2, model.num_classes)
        for first, second in self._detections(model):
            masses += box_masses(first, second, model.num_classes)
        all_reduce(masses)
        return masses

    @torch.no_grad()
    def _detections(self, model: Any) -> Iterator[tuple[Found, Found]]:
        """For each image, what the teacher finds in it and in its small mirror image, both in the image's frame."""
        model.eval()
        for start in range(0, len(self.items), _BATCH):
            batch = self.items[start : start + _BATCH]
            with mixed_precision(dense_parts(model.teacher), model.precision, model.data_preprocessor.device):
                views = copy.deepcopy, _small_mirror_image
                plain, changed = (model.test_step(pseudo_collate(list(map(view, batch)))) for view in views)
            for first, second in zip(plain, changed, strict=True):
                one, other = first.pred_instances.cpu(), second.pred_instances.cpu()
                boxes = mirrored(other.bboxes, second.ori_shape[1])
                yield (one.bboxes, one.scores, one.labels), (boxes, other.scores, other.labels)
        model.train()


def _small_mirror_image(item: dict) -> dict:
    size = [round(side * _SHRINK) for side in item["inputs"].shape[1:]]
    sample = copy.deepcopy(item["data_samples"])
    factors = size[1] / sample.ori_shape[1], size[0] / sample.ori_shape[0]
    sample.set_metainfo(dict(img_shape=tuple(size), scale_factor=factors))
    return dict(
        inputs=F.interpolate(item["inputs"][None].float(), size, mode="bilinear")[0].flip(2), data_samples=sample
    )
