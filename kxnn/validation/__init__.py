"""Tools that judge a model, or another model by it."""
