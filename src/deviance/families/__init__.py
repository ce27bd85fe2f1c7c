"""Links and families: each row's log-likelihood and its derivatives, moments and distribution."""
