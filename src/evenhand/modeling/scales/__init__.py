"""Questionnaire answers to scale scores."""
