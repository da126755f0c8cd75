"""MAML, RIAL, DIAL, classical baselines and an exactly scored benchmark."""
