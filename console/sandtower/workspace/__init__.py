"""Files on their way in and out of sandboxes: inputs, snapshots and results."""
