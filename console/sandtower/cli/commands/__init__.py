"""The commands. A function's signature is its flags, and its docstring is its help."""
