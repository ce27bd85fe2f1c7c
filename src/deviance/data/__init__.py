"""Tables and files become columns; functions run over blocks of rows and their results add up."""
