"""The method's mathematics as plain NumPy functions, apart from the layers that hold state."""
