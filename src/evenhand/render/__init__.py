"""What people read: the reports, the terminal summary and the status page."""
