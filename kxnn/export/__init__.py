"""A fitted model in forms that run without kxnn."""
