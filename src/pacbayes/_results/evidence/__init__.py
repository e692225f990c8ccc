"""What learners and readers hand to the certifier: frozen statistics, on losses scaled to [0, 1].

Each file holds one kind: its stored fields, its methods, and its explanation for the report.
"""

from pacbayes._legacy.judge import JudgeEvidence
from pacbayes._results.evidence.auc import (
    AucEvidence,
    AveragedEvidence,
    GroupedAucEvidence,
    PairedAucEvidence,
)
from pacbayes._results.evidence.base import Evidence
from pacbayes._results.evidence.blend import BlendEvidence
from pacbayes._results.evidence.calibration import CalibrationEvidence
from pacbayes._results.evidence.curves import (
    AveragePrecisionEvidence,
    KsEvidence,
    RecallAtRateEvidence,
)
from pacbayes._results.evidence.ensembles import StagedBlock, StagedEvidence, VoteEvidence
from pacbayes._results.evidence.finite import FiniteEvidence
from pacbayes._results.evidence.judge import AssistedEvidence
from pacbayes._results.evidence.policy import PolicyEvidence, PolicyPosteriorEvidence
from pacbayes._results.evidence.posterior import (
    DrawEvidence,
    MonteCarlo,
    PosteriorEvidence,
    RecursiveEvidence,
    RecursiveStage,
    SampledEvidence,
    Wager,
)
from pacbayes._results.evidence.sample import SampleEvidence, StrataEvidence, WeightedEvidence
from pacbayes._results.evidence.smooth import SmoothEvidence

# The registry of evidence, and through each kind's METHODS, of methods.
KINDS: tuple[type[Evidence], ...] = (
    SampleEvidence,
    PosteriorEvidence,
    SampledEvidence,
    StagedEvidence,
    VoteEvidence,
    RecursiveEvidence,
    WeightedEvidence,
    StrataEvidence,
    AucEvidence,
    PairedAucEvidence,
    GroupedAucEvidence,
    AveragedEvidence,
    RecallAtRateEvidence,
    KsEvidence,
    AveragePrecisionEvidence,
    DrawEvidence,
    AssistedEvidence,
    JudgeEvidence,
    BlendEvidence,
    CalibrationEvidence,
    PolicyEvidence,
    PolicyPosteriorEvidence,
    SmoothEvidence,
    FiniteEvidence,
)

__all__ = [
    "KINDS",
    "AssistedEvidence",
    "AucEvidence",
    "BlendEvidence",
    "Evidence",
    "FiniteEvidence",
    "MonteCarlo",
    "PolicyEvidence",
    "PolicyPosteriorEvidence",
    "PosteriorEvidence",
    "RecursiveEvidence",
    "RecursiveStage",
    "SampleEvidence",
    "SmoothEvidence",
    "StagedBlock",
    "StagedEvidence",
    "StrataEvidence",
    "VoteEvidence",
    "Wager",
    "WeightedEvidence",
]
