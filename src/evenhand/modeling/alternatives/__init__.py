"""The search for a fairer model that decides without knowing anyone's group."""
