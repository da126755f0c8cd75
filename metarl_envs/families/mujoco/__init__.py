"""Gymnasium's cheetah and ant with a hidden direction, speed or goal: the mujoco extra."""
