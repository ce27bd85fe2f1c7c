"""What follows from an estimate's covariance, row by row: the delta method, leverage and sandwiches."""
