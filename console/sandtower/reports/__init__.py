"""Tasks and audit entries as files to share."""
