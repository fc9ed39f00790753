"""The kinds of term, the fitted model that they make up, and the layers that hold them."""
