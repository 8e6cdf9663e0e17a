"""Plain networks and their parts. Nothing here imports Lightning."""
