"""Proof that a checkpoint's weights reached the model.

LeRobot's loaders only log a weight that is missing, and those of pi0, pi0.5 and pi0-FAST return an untrained model
after any error. So this watches what torch is given, and does not take a loader's word.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from quackd_mcp.common.errors import QuackdError


@dataclass
class WeightLoads:
    calls: list[tuple[Any, set[str], list[str]]] = field(default_factory=list)
    """For each `load_state_dict` that returned: its module, the names that it filled, and those left over."""
    errors: list[str] = field(default_factory=list)

    def check(self, model: Any, required: Callable[[str], bool] = lambda name: True) -> None:
        """Refuse unless every required tensor of `model` was filled, and nothing was left over."""
        if self.errors:
            raise QuackdError(f"its weights do not fit its config.json: {self.errors[0]}")
        prefixes = {id(module): f"{name}." if name else "" for name, module in model.named_modules()}
        calls = [(prefixes[id(part)], names, unused) for part, names, unused in self.calls if id(part) in prefixes]
        tensors = model.state_dict()
        # Tied weights share their memory, and are saved once.
        filled = {tensors[name].data_ptr() for at, names, _ in calls for own in names if (name := at + own) in tensors}
        wanted = [name for name, tensor in tensors.items() if required(name) and tensor.numel()]
        missing = [name for name in wanted if tensors[name].data_ptr() not in filled]
        if len(missing) == len(wanted):
            raise QuackdError("none of its weights loaded: its safetensors file is missing, damaged or another model's")
        if missing:
            raise QuackdError(f"its weights lack {len(missing)} of {len(wanted)} tensors, such as {missing[0]}")
        if unused := [name for _, _, names in calls for name in names]:
            raise QuackdError(f"its weights have tensors that its config.json has no place for, such as {unused[0]}")


@contextmanager
def watch_loads(module_class: Any) -> Iterator[WeightLoads]:
    """Note each `load_state_dict` of `module_class`, which is `torch.nn.Module`."""
    loads, original = WeightLoads(), module_class.load_state_dict

    def load_state_dict(module: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            result = original(module, *args, **kwargs)
        except Exception as error:
            loads.errors.append(str(error))
            raise
        loads.calls.append((module, set(module.state_dict()) - set(result.missing_keys), list(result.unexpected_keys)))
        return result

    module_class.load_state_dict = load_state_dict
    try:
        yield loads
    finally:
        module_class.load_state_dict = original
