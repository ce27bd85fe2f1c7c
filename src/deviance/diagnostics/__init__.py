"""Whether the assumptions of a fit hold, and what to do where they do not."""
