"""Many scans at once, on this machine or on a cluster."""
