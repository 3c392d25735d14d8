"""What is worked out from masks: scores, measurements and shape statistics."""
