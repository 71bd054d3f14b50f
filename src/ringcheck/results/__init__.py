"""The one way to a stored result: find it by any name, read it, convert it and merge it."""
