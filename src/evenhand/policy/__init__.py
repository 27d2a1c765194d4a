"""From a count table and a policy to parity tables and verdicts."""
