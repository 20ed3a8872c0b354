"""What every part needs to take things from users and hand things back: errors, files and tables."""
