"""The `deviance` command."""
