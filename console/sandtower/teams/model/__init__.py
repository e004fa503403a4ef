"""Model clients: reaching an endpoint, reading its stream, and naming its faults."""
