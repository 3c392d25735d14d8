"""What every layer shares: volumes, masks, errors, threads and progress."""
