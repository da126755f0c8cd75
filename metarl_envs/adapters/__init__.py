"""The dynamics behind the Gymnasium and PettingZoo APIs."""
