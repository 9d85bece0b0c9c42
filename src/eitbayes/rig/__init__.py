"""The ways in which a real rig differs from its drawing."""
