"""A monitor of a stored result: what it watches, its stored state, and its words."""
