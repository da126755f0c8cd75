"""The rules of each problem, as pure functions that know no Gymnasium or PettingZoo."""
