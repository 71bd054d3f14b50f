"""Pure readers and writers of other tools' files."""
