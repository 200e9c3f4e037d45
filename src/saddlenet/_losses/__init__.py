"""Losses, by name."""

from saddlenet._base.errors import InputError
from saddlenet._base.specs import parse
from saddlenet._losses.base import Loss, Objective
from saddlenet._losses.standard import Hinge, Huber, Kinked, Logistic, Softmax, Squared

__all__ = [
    "LOSSES",
    "Hinge",
    "Huber",
    "Kinked",
    "Logistic",
    "Loss",
    "Objective",
    "Softmax",
    "Squared",
    "as_loss",
    "gives_classes",
]

LOSSES: dict[str, type[Objective]] = {
    kind.name: kind for kind in (Squared, Logistic, Softmax, Hinge, Huber)
}


def gives_classes(loss: Objective) -> bool:
    """Whether it has an accuracy. An objective that classifies may still lack `predict`."""
    predicts = isinstance(loss, Loss | Softmax) or type(loss).predict is not Objective.predict
    return loss.classifies and predicts


def as_loss(spec: str | Objective | type[Objective]) -> Objective:
    # The `oscillation` scenario stores its own loss by name, but no user is offered it.
    stored = isinstance(spec, str) and spec.partition(":")[0] == Kinked.name
    loss = parse(spec, Objective, {Kinked.name: Kinked} if stored else LOSSES, "loss")
    base, second = (Loss, "slope") if isinstance(loss, Loss) else (Objective, "gradient")
    for method in ("value", second):
        if getattr(type(loss), method) is getattr(base, method):
            raise InputError(f"{loss.name} has no {method}. It needs both value and {second}.")
    return loss
