"""Meta-learners that adapt within a trial by remembering it: RL² and RL³."""
