"""What users write: fields, terms, data and the problem that holds them."""
