"""Mathematics that both methods share."""
