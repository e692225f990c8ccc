"""What a module's output means: the prediction, its certified loss, and losses to train on.

``ordinary`` trains a prior. ``bounded`` lies in [0, 1], and trains a posterior. Both give one value
for each row. The certified losses are those of the registry of metrics, or the user's own.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor, nn

from pacbayes._errors import InputError
from pacbayes._metrics import Metric, canonical, metric_named
from pacbayes._numerics import Floats, checks
from pacbayes.torch._kl import with_value

Range: TypeAlias = tuple[float, float]
Loss: TypeAlias = str | Callable[[Tensor, Tensor], Tensor]

OWN = "own"  # In a saved file, which holds no code, the name of any loss of the user's own.
_CHOICES = "zero-one, log, absolute, squared, pinball, or a function"
_named = cache(metric_named)


@dataclass(frozen=True)
class Readout(ABC):
    """``loss`` and ``y_range`` are what a saved file holds."""

    loss: str = "zero-one"
    y_range: Range | None = None

    @property
    def metric(self) -> Metric:
        """It is not kept in the readout, so that no pickle holds it."""
        return _named(self.loss, y_range=self.y_range, columns=2)  # One for each class.

    def covered(self, predictor: str) -> str:
        """The words for what `predict` returns, in a claim."""
        return predictor

    @abstractmethod
    def check(self, module: nn.Module, output: Tensor, targets: Floats | None) -> None:
        """Refuse an output or targets that do not fit the loss."""

    @abstractmethod
    def predict(self, output: Tensor) -> Tensor: ...

    def losses(self, output: Tensor, targets: Tensor) -> Floats:
        """The certified losses, in the user's units."""
        return self.metric.values(_floats(targets.flatten()), _floats(self.predict(output)))

    def ordinary(self, output: Tensor, targets: Tensor) -> Tensor:
        return self.bounded(output, targets)

    @abstractmethod
    def bounded(self, output: Tensor, targets: Tensor) -> Tensor: ...


class Classes(Readout):
    """The output holds a score for each class, or one logit for two classes."""

    def check(self, module: nn.Module, output: Tensor, targets: Floats | None) -> None:
        if output.ndim > 2:
            raise InputError(
                f"The module must give one score for each class, but gives each row an output "
                f"of shape {list(output.shape[1:])}. For other outputs, pass a function as loss."
            )
        targets, classes = _one_number_each(targets), _scores(output).shape[1]
        checks.require(
            np.isin(targets, np.arange(classes)),
            targets,
            "A target",
            f"a class index from 0 to {classes - 1} (for regression, pass loss= and y_range=)",
        )
        one_score = output.numel() == len(output)
        if one_score and isinstance([*module.modules()][-1], nn.Sigmoid) and output.min() >= 0:
            raise InputError(
                "A single output is read as a logit, and this one is a probability, which would "
                "always mean class 1. Leave the last Sigmoid out."
            )

    def predict(self, output: Tensor) -> Tensor:
        return _scores(output).argmax(dim=1)

    def ordinary(self, output: Tensor, targets: Tensor) -> Tensor:
        classes = targets.flatten().long()
        return nn.functional.cross_entropy(_scores(output), classes, reduction="none")

    def bounded(self, output: Tensor, targets: Tensor) -> Tensor:
        """1 - sqrt(P(true class)).

        It follows the error rate more closely than cross-entropy, and unlike 1 - P(true class)
        it keeps a gradient on the classes that are not learned yet.
        """
        return -torch.expm1(-self.ordinary(output, targets) / 2)


class Probabilities(Classes):
    """The output holds logits, and the prediction is their softmax."""

    def covered(self, predictor: str) -> str:
        return f"{predictor}, with its output read as logits,"

    def check(self, module: nn.Module, output: Tensor, targets: Floats | None) -> None:
        super().check(module, output, targets)
        sums = output.reshape(len(output), -1).double().sum(dim=1)
        if output.min() >= 0 and (sums - 1).abs().max() < _rounding(output):
            raise InputError(
                "The log loss reads the output as logits, and this one holds probabilities. Leave "
                "the last softmax out."
            )

    def predict(self, output: Tensor) -> Tensor:
        return _scores(output).double().softmax(dim=1)

    def bounded(self, output: Tensor, targets: Tensor) -> Tensor:
        scaled = self.ordinary(output, targets) / self.metric.worst
        return with_value(scaled, scaled.detach().clamp_max(1))  # Rows at the floor still learn.


@dataclass(frozen=True)
class Values(Readout):
    """The output is one value in the targets' units, and is clipped to their range."""

    y_range: Range = (0.0, 1.0)

    def covered(self, predictor: str) -> str:
        return f"{predictor}, with its output clipped to the targets' range,"

    def check(self, module: nn.Module, output: Tensor, targets: Floats | None) -> None:
        if output.numel() != len(output):
            raise InputError(
                f"For {self.loss} loss the module must give one value for each row, but gives "
                f"an output of shape {list(output.shape[1:])}."
            )
        checks.check_between(_one_number_each(targets), "A target", *self.y_range)

    def predict(self, output: Tensor) -> Tensor:
        return output.flatten().double().clamp(*self.y_range)

    def bounded(self, output: Tensor, targets: Tensor) -> Tensor:
        # Value and slope are the metric's, at the clipped output. The gradient passes through the
        # clipping, so that an output outside the range is still drawn into it.
        truth, predictions = _floats(targets.flatten()), _floats(self.predict(output))
        step = 1e-6 * (self.y_range[1] - self.y_range[0])
        below, at, above = (
            torch.tensor(self.metric.values(truth, predictions + shift), device=output.device)
            for shift in (-step, 0.0, step)
        )
        slope = (above - below) / (2 * step)
        return with_value(slope * output.flatten().double(), at) / self.metric.worst


@dataclass(frozen=True)
class Own(Readout):
    """The prediction is the output itself, and ``function(output, target)`` is its loss."""

    function: Any = None
    loss_range: Range = (0.0, 1.0)

    @property
    def metric(self) -> Metric:
        name = getattr(self.function, "__name__", type(self.function).__name__)
        words = f"loss ({name})" if name.isidentifier() else "loss"
        return Metric(quantity=words, takes="numbers", values=self.function, range=self.loss_range)

    def check(self, module: nn.Module, output: Tensor, targets: Floats | None) -> None:
        """The function alone knows what it takes."""

    def predict(self, output: Tensor) -> Tensor:
        return output

    def losses(self, output: Tensor, targets: Tensor) -> Floats:
        pairs = zip(torch.split(output, 1), torch.split(targets, 1), strict=True)
        alone = _floats(torch.cat([self._values(*pair) for pair in pairs]))
        together = _floats(self._values(output, targets))
        rounding = _rounding(output) * np.abs(alone).max()
        gap = min(np.abs(together - alone).max(), np.abs(together - alone.mean()).max())
        if gap > rounding + 1e-6 * np.ptp(self.loss_range):
            raise InputError(
                "The loss of a batch is neither the losses of its rows, taken one at a time, nor "
                "their mean, so the certificate would not bound it. A root, a sum, a weighted mean "
                'or a random number does this. Give a loss for each row (reduction="none").'
            )
        return alone

    def bounded(self, output: Tensor, targets: Tensor) -> Tensor:
        values, (low, high) = self._values(output, targets), self.loss_range
        if not values.requires_grad:
            raise InputError(
                "The loss has no gradient, so nothing can be trained on it. Train a "
                "GaussianNetwork on a smooth stand-in, and pass this loss to certify."
            )
        scaled = (values - low) / (high - low)
        return with_value(scaled, scaled.detach().clamp(0, 1))

    def _values(self, output: Tensor, targets: Tensor) -> Tensor:
        targets = targets.to(output.device)
        if targets.is_floating_point() and output.is_floating_point():  # Neither is rounded.
            dtype = torch.promote_types(output.dtype, targets.dtype)
            output, targets = output.to(dtype), targets.to(dtype)
        values = torch.as_tensor(self.function(output, targets))
        if values.numel() not in (1, len(output)):
            raise InputError(
                f"The loss must give one value for each row, or their mean, but gives the shape "
                f"{list(values.shape)} for outputs of shape {list(output.shape)} and targets of "
                f"shape {list(targets.shape)}. Check that the two do not broadcast."
            )
        low, high = self.loss_range
        inside = (low <= values) & (values <= high)  # In its own type, where 0.3 is a little more.
        values = torch.where(inside, values.double().clamp(low, high), values.double())
        return values.flatten().expand(len(output))


def readout_for(loss: Loss, y_range: Range | None, loss_range: Range | None = None) -> Readout:
    """The readout that a loss and its declared range describe."""
    if callable(loss):
        if y_range is not None:
            raise InputError("With a function as loss, declare loss_range and not y_range.")
        return Own(OWN, function=loss, loss_range=checks.check_range(loss_range, "loss_range"))
    if loss_range is not None:
        raise InputError("loss_range is for a function as loss. A named loss has its own range.")
    try:
        name = canonical(loss).partition("@")[0]
    except InputError:
        name = None
    if name in ("mae", "mse", "pinball"):
        return Values(loss, checks.check_range(y_range, "y_range"))
    if name not in ("error-rate", "log-loss"):
        raise InputError(
            f"Unknown loss {loss!r}. Choose {_CHOICES}. For other metrics of a fixed network, "
            "pass its predictions to pacbayes.audit."
        )
    if y_range is not None:
        raise InputError('y_range is for regression. Pass loss="absolute" or loss="squared" too.')
    return Classes(loss) if name == "error-rate" else Probabilities(loss)


def _one_number_each(targets: Floats | None) -> Floats:
    if targets is None:
        raise InputError(
            "A target must be one number, a class index or a value. For one-hot targets, pass "
            "their argmax. For other targets, pass a function as loss."
        )
    return targets


def _scores(output: Tensor) -> Tensor:
    scores = output.reshape(len(output), -1).to(torch.promote_types(output.dtype, torch.float32))
    return nn.functional.pad(scores, (1, 0)) if scores.shape[1] == 1 else scores


def _rounding(output: Tensor) -> float:
    return 0.03 if output.element_size() < 4 else 1e-4


def _floats(tensor: Tensor) -> Floats:
    return tensor.detach().cpu().double().numpy()
