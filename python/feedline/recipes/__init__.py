"""Whole jobs built on the public surface. Only the command line imports them."""
