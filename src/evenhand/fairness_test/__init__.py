"""One parity test, as R's model_fairness gives it."""
