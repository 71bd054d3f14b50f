"""Recognises a file, and joins the reader of its format with the diagnosis."""
