"""The likelihood away from its maximum, and measures of fit."""
