"""Programs that run inside a sandbox, on the image's own Python, 3.8 or newer.

They are sent as source, so no image has to hold them. They import little beyond what is built into
the interpreter: images often lack bytecode, and one `import json` then costs more than a block.
"""
