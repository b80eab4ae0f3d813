"""Devices, threads, memory, and what compiled kernels share."""
