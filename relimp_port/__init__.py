"""Which predictors matter in a regression, and how well the fit will hold up."""

from relimp_port import fork_safety  # noqa: F401  # Its handlers must precede every lazy import.
lazy from relimp_port.api.bootstrap import boot_relimp, booteval_relimp
lazy from relimp_port.api.commonality import commonality
lazy from relimp_port.api.cross_validation import shrinkage
lazy from relimp_port.api.dominance import dominance, rel_weight
lazy from relimp_port.api.dominance_bootstrap import boot_dominance
lazy from relimp_port.api.importance import calc_relimp, relweights
lazy from relimp_port.api.imputation import mianalyze_relimp
lazy from relimp_port.api.linear_model import lm, load_model
lazy from relimp_port.api.noise_test import noise_test
lazy from relimp_port.api.permutation import permutation_test
lazy from relimp_port.api.report import report
lazy from relimp_port.design.covariance import Covariance, from_covariance
lazy from relimp_port.errors import RelimpError, RelimpWarning
lazy from relimp_port.io.loading import load_data
lazy from relimp_port.parity.record import Verification
lazy from relimp_port.parity.scripts.answers import RecordedAnswers, load_r_answers
lazy from relimp_port.parity.scripts.migration import Migration, migrate_script
lazy from relimp_port.parity.scripts.verification import ScriptVerification, verify_script
lazy from relimp_port.parity.verification import verify
lazy from relimp_port.progress import show_progress
lazy from relimp_port.resampling.r_random import RandomStream
lazy from relimp_port.results.batched import (
    DominanceSegments,
    ImportanceSegments,
    RelativeWeightsSegments,
)
lazy from relimp_port.results.bootstrap import BootRun
lazy from relimp_port.results.commonality import Commonality
lazy from relimp_port.results.dominance import Dominance, Reproducibility
lazy from relimp_port.results.fit import Fit
lazy from relimp_port.results.importance import Importance, RelativeWeights
lazy from relimp_port.results.intervals import Intervals, NoiseTest, PooledIntervals
lazy from relimp_port.results.permutation import PermutationTest
lazy from relimp_port.results.report import Report
lazy from relimp_port.results.segment_intervals import SegmentIntervals
lazy from relimp_port.results.segments import Segments
lazy from relimp_port.results.shrinkage import Shrinkage
lazy from relimp_port.spec import SurveyDesign

__all__ = [
    "BootRun",
    "Commonality",
    "Covariance",
    "Dominance",
    "DominanceSegments",
    "Fit",
    "Importance",
    "ImportanceSegments",
    "Intervals",
    "Migration",
    "NoiseTest",
    "PermutationTest",
    "PooledIntervals",
    "RandomStream",
    "RecordedAnswers",
    "RelativeWeights",
    "RelativeWeightsSegments",
    "RelimpError",
    "RelimpWarning",
    "Report",
    "Reproducibility",
    "ScriptVerification",
    "SegmentIntervals",
    "Segments",
    "Shrinkage",
    "SurveyDesign",
    "Verification",
    "boot_dominance",
    "boot_relimp",
    "booteval_relimp",
    "calc_relimp",
    "commonality",
    "dominance",
    "from_covariance",
    "lm",
    "load_data",
    "load_model",
    "load_r_answers",
    "mianalyze_relimp",
    "migrate_script",
    "noise_test",
    "permutation_test",
    "rel_weight",
    "relweights",
    "report",
    "show_progress",
    "shrinkage",
    "verify",
    "verify_script",
]
