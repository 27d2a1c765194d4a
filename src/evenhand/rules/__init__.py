"""A threshold rule, as users store and apply it. `modeling` fits one."""
