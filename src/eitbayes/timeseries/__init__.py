"""What ties the frames of a series together."""
