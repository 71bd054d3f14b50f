"""How a command becomes several ranks: command in, commands out."""
