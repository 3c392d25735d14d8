"""Folders of cases: finding them, pairing images with labels, and checking them."""
