"""An unknown number of objects, of free shape and contrast."""
