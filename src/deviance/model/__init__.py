"""A call's arguments and its table become a model and the rows to fit it to."""
