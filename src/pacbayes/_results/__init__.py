"""Evidence in, certificate out.

A learner scales its losses to [0, 1], builds one kind of evidence, describes the claim with a
`Scope`, and calls `issue`. A command may then add file hashes and remarks with `annotate`.
"""

from pacbayes._results.audit import Audit
from pacbayes._results.board import Leaderboard
from pacbayes._results.certificate import Certificate, issue, require
from pacbayes._results.evidence import (
    Evidence,
    MonteCarlo,
    PosteriorEvidence,
    RecursiveEvidence,
    RecursiveStage,
    SampleEvidence,
    StagedBlock,
    StagedEvidence,
    VoteEvidence,
    Wager,
)
from pacbayes._results.records import DataFile, Provenance
from pacbayes._results.result import Result, annotate
from pacbayes._results.scope import Scope, Side
from pacbayes._results.verify import disagreements

RESULTS: tuple[type[Result], ...] = (Certificate, Audit, Leaderboard)

__all__ = [
    "RESULTS",
    "Audit",
    "Certificate",
    "DataFile",
    "Evidence",
    "Leaderboard",
    "MonteCarlo",
    "PosteriorEvidence",
    "Provenance",
    "RecursiveEvidence",
    "RecursiveStage",
    "Result",
    "SampleEvidence",
    "Scope",
    "Side",
    "StagedBlock",
    "StagedEvidence",
    "VoteEvidence",
    "Wager",
    "annotate",
    "disagreements",
    "issue",
    "require",
]
