"""The one error that is particular to a release."""

from tirai._base.errors import TiraiError


class GateFailed(TiraiError):
    """The data does not meet the policy's thresholds, so nothing was released."""
