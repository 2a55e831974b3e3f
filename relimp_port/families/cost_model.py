"""The choice between exact and sampled LMG, for every family, term width and replicate count."""

from relimp_port import limits
from relimp_port.model.hierarchy import get_hierarchy
from relimp_port.model.model import Model

# The estimated time that exact LMG may take over all members, even if sampling would be faster.
_EXACT_BUDGET_SECONDS = 2.2


def is_exact_within_budget(model: Model, tolerance: float, member_count: float) -> bool:
    if len(model.terms) > model.family.max_exact_terms:
        return False
    if len(get_hierarchy(model.terms).states) > limits.HIERARCHY_STATES:
        return False
    cost = model.family.estimate_lmg_cost(model, tolerance)
    return cost.exact_seconds <= max(_EXACT_BUDGET_SECONDS / member_count, cost.sampled_seconds)
