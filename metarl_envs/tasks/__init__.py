"""Tasks of any family as named arrays, and the checks that all of them get."""
