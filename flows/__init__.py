"""Prefect flows, which only put tasks in order, and the means to start them."""
