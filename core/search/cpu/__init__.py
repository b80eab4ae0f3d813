"""Search on a CPU: products in tiles, and Numba kernels that keep the best."""
