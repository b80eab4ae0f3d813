"""Job files, `serve` and `trigger`."""
