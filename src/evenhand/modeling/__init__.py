"""The stages that make models and their decisions: scales, training and mitigation."""
