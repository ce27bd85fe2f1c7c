"""The objective over blocks of rows, its solver, rank and separation. No family is known here by name."""
