"""Agent teams. `api.py` is what the supervisor offers them, and `run.py` runs one.

AutoGen is imported only under `autogen/` and `usercode/`.
"""
