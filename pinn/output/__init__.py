"""What leaves the program: pictures, files for other programs, and saved solutions."""
