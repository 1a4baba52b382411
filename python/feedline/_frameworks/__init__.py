"""The core's access to the frameworks: ranks, tensor conversion, outputs and `DataLoader` workers.

This package lies below `Dataset`, `Loader` and `Checkpoints`. It imports a framework only on demand.
"""
