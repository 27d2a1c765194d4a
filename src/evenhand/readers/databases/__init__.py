"""The rows of a query, on a connection that cannot write."""
