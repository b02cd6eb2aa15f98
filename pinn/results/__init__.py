"""What a `Solution` is made of: the verdict, error bars, and values at users' points."""
