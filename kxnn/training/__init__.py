"""The one training loop, its phases, and the two solvers that a phase can use."""
