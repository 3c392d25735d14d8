"""The stage that finds a vessel's course between the clicks, and lays sections across it."""
