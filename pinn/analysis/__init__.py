"""What can be learned of a problem with no network: its structure, its scales and its mistakes."""
