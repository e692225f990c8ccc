"""A certificate together with the predictor that it covers, in memory and on disk.

A file holds a module's registered tensors, and not its code or its other attributes. So it also
holds a fingerprint: made-up inputs and the output for them, which tell whether a module, once
loaded, computes the same. No row of the user's data is among those.
"""

from __future__ import annotations  # So that `help` shows short names for the types.

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
import safetensors
import safetensors.torch
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from pacbayes._errors import InputError
from pacbayes._files import CERTIFICATE_FILE, NETWORK_FILE, sha256_of_file, write_files
from pacbayes._numerics import checks
from pacbayes._results import Certificate
from pacbayes._terminal import printable, progress
from pacbayes.torch import _modules as modules
from pacbayes.torch._gaussian import Flattening, Gaussian, Predictor
from pacbayes.torch._modules import Inputs
from pacbayes.torch._readouts import OWN, Own, Readout, readout_for
from pacbayes.torch._rows import Signature, require_finite_rows, rows_in, select
from pacbayes.torch._sampler import Sampler, agree, probe

Rng: TypeAlias = np.random.Generator | int | None

_OUTPUT = "output"
_NAMED = "named "  # Before an argument's name. The others are stored by their position.
_TOLERANCE = 0.02  # Of the largest output. Accelerators multiply in reduced precision.
_FORMAT = 1


@dataclass(frozen=True, eq=False)
class Saved:
    """What the model's file holds."""

    predictor: Predictor
    readout: Readout
    fingerprint: dict[str, Tensor]

    def to_bytes(self) -> bytes:
        """That file, whose hash ties a certificate to it."""
        module, weights = self.predictor.module, self.predictor.weights
        tensors = {f"module/{name}": x for name, x in modules.tensors_of(module).items()}
        tensors |= {f"fingerprint/{name}": x for name, x in self.fingerprint.items()}
        if weights is not None:
            tensors |= {"mean": weights.mean, "scale": weights.scale}
        header = {
            "architecture": modules.architecture_of(module),
            "settings": modules.settings_of(module),
            "random": [] if weights is None else weights.flattening.names,
            "loss": self.readout.loss,
            "y_range": self.readout.y_range,
        }
        return encode("network", header, tensors)


class CertifiedNetwork:
    """A certificate and the predictor that it covers, which later training cannot change.

    It comes from `fit`, `fit_recursive`, `certify` or `CertifiedNetwork.load`.
    """

    def __init__(self, certificate: Certificate, _saved: Saved) -> None:
        self._certificate, self._saved = certificate, _saved

    def __repr__(self) -> str:
        return f"CertifiedNetwork({self._certificate!r})"

    @property
    def certificate(self) -> Certificate:
        """The claim about `predict`."""
        return self._certificate

    @cached_property
    def module(self) -> nn.Module:
        """The certified network as a plain module of your own class, in evaluation mode.

        It is a copy: changing it voids the claim for it, and not for `predict` or `save`.
        """
        if self._saved.predictor.weights is not None:
            raise AttributeError(
                "This certificate covers a fresh draw for each row, and no one module. Use "
                'predict, or ask fit or certify for predictor="draw".'
            )
        return modules.private_copy(self._saved.predictor.module)

    def predict(
        self,
        *inputs: Tensor | ArrayLike | Mapping[str, object],
        batch_size: int = 128,
        rng: Rng = None,
        **named: Tensor | ArrayLike,
    ) -> Tensor:
        """The prediction that the loss scores, on the network's device.

        That is a class index, the probabilities of the classes, a value clipped to ``y_range``,
        or for a loss of your own the output itself. The inputs are the module's arguments, with
        the rows along their first axis: by position, by name, or in a mapping, whose labels are
        left out. A random network draws fresh weights for every row. ``rng`` repeats a call, and
        so its draws.
        """
        predictor, readout = self._saved.predictor, self._saved.readout
        size = int(checks.check_count(batch_size, "batch_size"))
        signature = Signature(predictor.module)
        given, unused = signature.inputs([*inputs, named]) if inputs or named else ({}, ())
        if unknown := [name for name in named if name in unused]:
            raise InputError(f"Neither predict nor the module takes the argument {unknown[0]!r}.")
        if not given or not (count := rows_in(given)):
            raise InputError("predict needs inputs that hold the same rows, one or more of them.")
        require_finite_rows(list(given.values()), np.arange(count))
        sampler, predictions = Sampler(predictor, np.random.default_rng(rng)), []
        with progress("Predicting", count) as advance:
            for start in range(0, count, size):
                output = sampler(select(given, slice(start, start + size)), size)
                predictions.append(readout.predict(output))
                advance(len(output))
        return torch.cat(predictions)

    def save(self, folder: str | Path) -> None:
        """Write model.safetensors and certificate.json, which holds the former's hash."""
        weights, certificate = self._saved.to_bytes(), self._certificate.to_json()
        write_files(Path(folder), {NETWORK_FILE: weights, CERTIFICATE_FILE: certificate})

    @classmethod
    def load(cls, folder: str | Path, module: nn.Module) -> Self:
        """Read what `save` wrote.

        ``module`` gives the architecture and the device. It is copied, and its weights are not
        used. Files hold no code, so its ``forward`` must be the one that was certified.
        """
        weights_file, record = Path(folder, NETWORK_FILE), Path(folder, CERTIFICATE_FILE)
        digest = sha256_of_file(weights_file)
        try:
            certificate = Certificate.from_json(record.read_bytes())
        except OSError as error:
            raise InputError(f"Cannot read {record}: {error.strerror}.") from error
        if digest != certificate.provenance.model_sha256:
            raise InputError(
                f"{weights_file} is not the model that the certificate beside it covers. "
                "Get both files afresh."
            )
        header, tensors = decode("network", weights_file)
        module = modules.private_copy(module)
        _require_alike(module, header["architecture"], header["settings"])
        modules.assign(module, under("module/", tensors))
        weights, device = None, modules.placement_of(module)[0]
        if header["random"]:
            flattening = Flattening(module, header["random"])
            weights = Gaussian(flattening, tensors["mean"].to(device), tensors["scale"].to(device))
        loss = header["loss"]
        readout = Own(OWN) if loss == OWN else readout_for(loss, header["y_range"])
        saved = Saved(Predictor(module, weights), readout, dict(under("fingerprint/", tensors)))
        _require_same(saved.predictor, saved.fingerprint)
        return cls(certificate, saved)


def _require_alike(module: nn.Module, architecture: list[str], settings: dict[str, str]) -> None:
    # A setting that only one side has is let pass: PyTorch adds some from release to release.
    different = sorted(set(architecture) ^ set(modules.architecture_of(module))) or [
        f"{name} = {settings[name]}"
        for name, value in modules.settings_of(module).items()
        if settings.get(name, value) != value
    ]
    if different:
        raise InputError(
            "The module is not built like the saved one. Only one of them has: "
            f"{printable('; '.join(different[:4]))}."
        )


def fingerprint_of(predictor: Predictor, like: Inputs) -> dict[str, Tensor]:
    """Inputs shaped like a batch, and the output. Empty if that is not a function of them."""
    generator = torch.Generator().manual_seed(0)
    inputs: Inputs = {}
    for key, x in like.items():
        noise = torch.rand(x.shape, generator=generator)
        inputs[key] = (noise if x.is_floating_point() else noise.round()).to(x.dtype)
        if key == "attention_mask":  # What a wholly masked row gives varies by kernel.
            inputs[key] = torch.ones_like(inputs[key])
    module = predictor.at_its_mean()
    try:
        first, second = (probe(module, modules.moved_to(module, inputs), seed) for seed in (0, 1))
    except InputError:  # It needs inputs of a special form.
        return {}
    if not agree(first, second, first):
        return {}
    stored = {str(key) if isinstance(key, int) else _NAMED + key: x for key, x in inputs.items()}
    return stored | {_OUTPUT: first.cpu().double()}


def _require_same(predictor: Predictor, fingerprint: Mapping[str, Tensor]) -> None:
    """Refuse a predictor that does not give the recorded output."""
    if not fingerprint:
        return
    module, expected = predictor.at_its_mean(), fingerprint[_OUTPUT]
    positions = range(sum(key.isdigit() for key in fingerprint))
    inputs: Inputs = {place: fingerprint[str(place)] for place in positions}
    inputs.update(under(_NAMED, fingerprint))
    output = probe(module, modules.moved_to(module, inputs)).cpu()
    if output.shape != expected.shape or not agree(output, expected, expected, _TOLERANCE):
        raise InputError(
            "With the saved weights, this module does not compute what the certified one did. "
            "Its forward or a setting differs, or it uses a tensor that is neither a parameter "
            "nor a buffer, and so was not saved: hold such a tensor with register_buffer."
        )


def encode(kind: str, header: Mapping[str, object], tensors: Mapping[str, Tensor]) -> bytes:
    """The bytes of a safetensors file. The same content always gives the same bytes."""
    copies = {name: x.detach().to("cpu", copy=True).contiguous() for name, x in tensors.items()}
    text = json.dumps({"format": _FORMAT, **header}, sort_keys=True)
    return safetensors.torch.save(copies, {f"pacbayes {kind}": text})


def decode(kind: str, path: Path) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The header and tensors of a file that ``encode`` made for this kind of content."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})[f"pacbayes {kind}"])
            tensors = {name: file.get_tensor(name).clone() for name in list(file.keys())}
        version = header["format"]
    except (OSError, KeyError, TypeError, ValueError, safetensors.SafetensorError) as error:
        raise InputError(
            f"{path} is damaged, or is not a pacbayes {kind} file. Check the path."
        ) from error
    if version != _FORMAT:
        raise InputError(f"{path} has format {version!r}, not {_FORMAT}. Upgrade pacbayes.")
    return header, tensors


def under(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The tensors whose names start with ``prefix``, named without it."""
    return {k.removeprefix(prefix): x for k, x in tensors.items() if k.startswith(prefix)}
