"""Model-agnostic meta-learning for reinforcement learning (Finn et al. 2017).

`trainer` is the algorithm, top to bottom. Importing this package does not import torch.
"""
