"""Training the tubular ASM. Fitting imports nothing from here."""
