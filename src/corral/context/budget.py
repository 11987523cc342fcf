"""How large a view may grow. Models degrade long before their window is full."""

from corral.domain.profile import Profile
from corral.domain.resources.agents import ContextConfig

SHARE_OF_WINDOW = 0.6
LARGEST_DEFAULT = 300_000
LARGEST_RESULT = 30_000


def hard_limit(profile: Profile) -> int:
    return profile.context_window - profile.max_output_tokens


def working_budget(profile: Profile, config: ContextConfig | None) -> int:
    chosen = (config and config.budget_tokens) or profile.budget_tokens
    return min(chosen or min(int(profile.context_window * SHARE_OF_WINDOW), LARGEST_DEFAULT), hard_limit(profile))


def result_limit(budget: int) -> int:
    """The most that one tool result may take. The results of one step share twice as much."""
    return min(budget // 5, LARGEST_RESULT)
