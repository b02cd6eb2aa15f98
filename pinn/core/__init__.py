"""Small tools that know nothing of differential equations."""
