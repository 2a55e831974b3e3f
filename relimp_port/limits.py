"""The stated limits. docs/limits.md lists them, and a test keeps the two in step."""

from relimp_port.errors import RelimpError

FORMULA_CHARACTERS = 200_000
FORMULA_NESTING = 50
FORMULA_CONSTANTS = 1_000_000
FORMULA_PRODUCTS = 50_000
TERMS = 5_000
COLUMNS = 5_000
INCOMPLETE_COLUMNS = 300
LEVELS = 1_000
DESIGN_CELLS = 1_000_000_000
POLYNOMIAL_DEGREE = 20
COVARIANCE_PARAMETERS = 30
CROSSED_EFFECTS = 1_500
RANDOM_EFFECT_CELLS = 10_000_000

EXACT_TERMS = 40
EXACT_GLM_TERMS = 20
EXACT_REFITTED_TERMS = 20
HIERARCHY_STATES = 200_000
PMVD_TERMS = 22
COMPLETE_DOMINANCE_TERMS = 22
AVE_COEFFS_TERMS = 20
COMMONALITY_TERMS = 20
SAMPLED_ORDERS = 10_000_000

REPLICATES = 1_000_000
RESAMPLED_ROWS = 4_000_000_000
REPLICATE_VALUES = 100_000_000
REPEATS = 10_000
SEGMENTS = 1_000_000
RESPONSES = 1_000_000
PERMUTED_MODELS = 2_000_000_000

SCRIPT_CALLS = 250_000
SCRIPT_VALUES = 250_000_000


def enforce_limit(count: int, limit: int, what: str, advice: str) -> None:
    """Refuse a count that is past its limit."""
    if count > limit:
        shown = f"{count:,}" if count < 10**15 else "far more"
        raise RelimpError(f"Too many {what}: {shown}, where the limit is {limit:,}. {advice}")
