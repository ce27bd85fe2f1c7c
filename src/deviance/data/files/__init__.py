"""Local files become Arrow tables, and tables become files."""
