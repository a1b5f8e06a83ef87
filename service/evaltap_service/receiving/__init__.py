"""The `otlp` source: export requests that `serve` has accepted, until they are read and for a while after."""
