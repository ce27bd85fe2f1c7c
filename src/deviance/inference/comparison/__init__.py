"""Several fits: nested tests, ranking, selection and averaging."""
