"""Risk certificates for PyTorch networks. Needs the extra ``torch``.

`fit` and `fit_recursive` train and certify in one call. In a loop of your own, train a
`GaussianNetwork` and pass it to `certify`, which also takes a plain network and held-out rows.
"""

from importlib.util import find_spec

from pacbayes._errors import MissingExtraError

if _absent := next((name for name in ("torch", "safetensors") if not find_spec(name)), None):
    raise MissingExtraError(f"The package {_absent} is not installed. pacbayes.torch", "torch")

from pacbayes.torch import bounds
from pacbayes.torch._certified import CertifiedNetwork
from pacbayes.torch._certify import certify
from pacbayes.torch._fit import fit, fit_recursive
from pacbayes.torch._gaussian import GaussianNetwork
from pacbayes.torch._kl import kl_inverse_upper
from pacbayes.torch._modules import weights_sha256

__all__ = [
    "CertifiedNetwork",
    "GaussianNetwork",
    "bounds",
    "certify",
    "fit",
    "fit_recursive",
    "kl_inverse_upper",
    "weights_sha256",
]
