"""The benchmark behind hack/bench. It needs Linux and Python 3.10, and no package."""
