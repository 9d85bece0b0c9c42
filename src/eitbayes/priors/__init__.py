"""One file or folder for each kind of prior. Nothing outside asks which kind it has."""
