"""What changes between runs: history, drift, alerts and status."""
