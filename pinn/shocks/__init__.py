"""Conservation laws whose solutions jump, by explicit finite volumes."""
