"""Both methods from end to end on small phantoms: as a demonstration, and to compile every kernel."""
