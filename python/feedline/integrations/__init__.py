"""Adapters for particular frameworks, built on `Loader` and the storage client. Import the one you need."""
