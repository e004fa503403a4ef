"""The process that owns all state: scheduler, approvals, journal, reaper and server."""
