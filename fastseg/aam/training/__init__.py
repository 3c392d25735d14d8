"""Training the AAM pipeline. Fitting imports nothing from here."""
