"""Where the fields are sought: networks, and the model that puts them in the problem's units."""
