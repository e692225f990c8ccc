"""A certificate together with the predictor that it covers, in memory and on disk."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from pacbayes._errors import InputError
from pacbayes._files import CERTIFICATE_FILE, NETWORK_FILE, sha256_of_file, write_files
from pacbayes._legacy.pickles import renamed
from pacbayes._numerics import checks
from pacbayes._progress import progress
from pacbayes._results import Certificate
from pacbayes._terminal import printable
from pacbayes.torch._checkpoint import decode, encode, under
from pacbayes.torch._data.batches import Signature, require_finite_rows, rows_in, select
from pacbayes.torch._fingerprint import require_same
from pacbayes.torch._readouts import OWN, Own, Readout, readout_for
from pacbayes.torch._running.flat import Flattening
from pacbayes.torch._running.modules import (
    architecture_of,
    assign,
    placement_of,
    private_copy,
    settings_of,
    tensors_of,
)
from pacbayes.torch._running.predictors import Gaussian, Predictor
from pacbayes.torch._running.sampler import Sampler
from pacbayes.torch._running.seeds import Rng


@dataclass(frozen=True, eq=False)
class Saved:
    """What the model's file holds."""

    predictor: Predictor
    readout: Readout
    fingerprint: dict[str, Tensor]

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(renamed(state, task="readout"))

    def sha256(self) -> str:
        """The hash of that file, which ties a certificate to it."""
        return hashlib.sha256(_encode(self)).hexdigest()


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
        return private_copy(self._saved.predictor.module)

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
        signature = Signature.of(predictor.module)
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
        weights = _encode(self._saved)
        write_files(
            Path(folder), {NETWORK_FILE: weights, CERTIFICATE_FILE: self._certificate.to_json()}
        )

    @classmethod
    def load(cls, folder: str | Path, module: nn.Module) -> Self:
        """Read what `save` wrote.

        ``module`` gives the architecture and the device. It is copied, and its weights are not
        used. Files hold no code, so its ``forward`` must be the one that was certified.
        """
        folder = Path(folder)
        digest = sha256_of_file(folder / NETWORK_FILE)
        try:
            certificate = Certificate.from_json((folder / CERTIFICATE_FILE).read_bytes())
        except OSError as error:
            raise InputError(
                f"Cannot read {folder / CERTIFICATE_FILE}: {error.strerror}."
            ) from error
        if digest != certificate.provenance.model_sha256:
            raise InputError(
                f"{folder / NETWORK_FILE} is not the model that the certificate beside it covers. "
                "Get both files afresh."
            )
        header, tensors = decode("network", folder / NETWORK_FILE)
        module = private_copy(module)
        _require_alike(module, header["architecture"], header["settings"])
        assign(module, under("module/", tensors))
        weights, device = None, placement_of(module)[0]
        if header["random"]:
            flattening = Flattening(module, header["random"])
            weights = Gaussian(flattening, tensors["mean"].to(device), tensors["scale"].to(device))
        loss = header["loss"]
        readout = Own(OWN) if loss == OWN else readout_for(loss, header["y_range"])
        saved = Saved(Predictor(module, weights), readout, dict(under("fingerprint/", tensors)))
        require_same(saved.predictor, saved.fingerprint)
        return cls(certificate, saved)


def _require_alike(module: nn.Module, architecture: list[str], settings: dict[str, str]) -> None:
    # A setting that only one side has is let pass: PyTorch adds some from release to release.
    different = sorted(set(architecture) ^ set(architecture_of(module))) or [
        f"{name} = {settings[name]}"
        for name, value in settings_of(module).items()
        if settings.get(name, value) != value
    ]
    if different:
        raise InputError(
            "The module is not built like the saved one. Only one of them has: "
            f"{printable('; '.join(different[:4]))}."
        )


def _encode(saved: Saved) -> bytes:
    module, weights = saved.predictor.module, saved.predictor.weights
    tensors = {f"module/{name}": x for name, x in tensors_of(module).items()}
    tensors |= {f"fingerprint/{name}": x for name, x in saved.fingerprint.items()}
    if weights is not None:
        tensors |= {"mean": weights.mean, "scale": weights.scale}
    header = {
        "architecture": architecture_of(module),
        "settings": settings_of(module),
        "random": [] if weights is None else weights.flattening.names,
        "loss": saved.readout.loss,
        "y_range": saved.readout.y_range,
    }
    return encode("network", header, tensors)
