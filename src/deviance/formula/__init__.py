"""R's formula language, in stages: text, terms, what the data teach, and columns."""
