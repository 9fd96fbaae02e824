"""Children of mmdet's registries. Under the ``mmda`` scope a bare name resolves in mmda, mmdet, then mmengine."""

from importlib import import_module

from mmengine.registry import Registry

from mmda.compat import add_safetensors_loader, import_datasets_quietly
from mmda.compat.packages import installed_stack

installed_stack()  # A mixed install would otherwise fail somewhere inside the imports below.
mmdet = import_module("mmdet.registry")
add_safetensors_loader()
import_datasets_quietly()

_TASKS = ("mmda.detection", "mmda.counting")


def _child(parent: Registry, *locations: str) -> Registry:
    # A parent's modules are not imported when a child looks there, so the child lists them too.
    return Registry(parent.name, parent=parent, scope="mmda", locations=[*parent._locations, *locations])


DATASETS = _child(mmdet.DATASETS, "mmda.data.datasets", "mmda.data.pair", "mmda.data.tiled", "mmda.counting")
DATA_SAMPLERS = _child(mmdet.DATA_SAMPLERS, "mmda.data.sampler")
EVALUATOR = _child(mmdet.EVALUATOR)
HOOKS = _child(mmdet.HOOKS, "mmda.engine.hooks", "mmda.engine.resume", *_TASKS)
LOG_PROCESSORS = _child(mmdet.LOG_PROCESSORS)
LOOPS = _child(mmdet.LOOPS, "mmda.counting", "mmda.deploy.test_loop")
METRICS = _child(mmdet.METRICS, *_TASKS)
MODELS = _child(mmdet.MODELS, "mmda.data.views", *_TASKS)
MODEL_WRAPPERS = _child(mmdet.MODEL_WRAPPERS)
OPTIMIZERS = _child(mmdet.OPTIMIZERS, "mmda.engine.muon")
OPTIM_WRAPPERS = _child(mmdet.OPTIM_WRAPPERS, "mmda.engine.optimizer")
OPTIM_WRAPPER_CONSTRUCTORS = _child(mmdet.OPTIM_WRAPPER_CONSTRUCTORS)
PARAM_SCHEDULERS = _child(mmdet.PARAM_SCHEDULERS)
RUNNERS = _child(mmdet.RUNNERS, "mmda.engine.stages")
RUNNER_CONSTRUCTORS = _child(mmdet.RUNNER_CONSTRUCTORS)
TASK_UTILS = _child(mmdet.TASK_UTILS)
TRANSFORMS = _child(mmdet.TRANSFORMS, "mmda.data.transforms", "mmda.data.appearance", *_TASKS)
VISBACKENDS = _child(mmdet.VISBACKENDS)
VISUALIZERS = _child(mmdet.VISUALIZERS)
WEIGHT_INITIALIZERS = _child(mmdet.WEIGHT_INITIALIZERS)
