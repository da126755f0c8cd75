"""Meta-learners that adapt by remembering a trial: RL², RL³, VariBAD, and their controls."""
