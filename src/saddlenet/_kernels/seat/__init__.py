"""What `me` offers in compiled code, and the loop that runs it."""
