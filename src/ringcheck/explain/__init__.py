"""Joins the readers and the diagnosis: from paths to what they show."""
