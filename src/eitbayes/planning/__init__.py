"""What a rig could see, and how to drive it, before any recording."""
