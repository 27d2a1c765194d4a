"""The mitigation study: every method, before and after, over repeated splits."""
