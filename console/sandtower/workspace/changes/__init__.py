"""What differs between two snapshots, as a patch, and brought to the host.

Nothing here opens the store. Whatever needs a file's bytes is given a function that reads them.
"""
