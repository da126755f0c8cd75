"""All that knows the switch riddle: the search over protocols and the decision tree."""
