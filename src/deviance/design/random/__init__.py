"""The design Z of random effects, its cross-products by level, and their factorization.

A *grouping* is a factor of L levels with q effects at each. A vector of effects has them all, grouping by grouping,
each as a (q, L) array laid flat. Two groupings meet in *cells*: the pairs of levels that some row has.
"""
