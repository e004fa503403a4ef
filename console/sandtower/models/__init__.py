"""Model calls in Sandtower's own types: streams, faults, pacing, prices and compaction.

Nothing here imports an agent framework.
"""
