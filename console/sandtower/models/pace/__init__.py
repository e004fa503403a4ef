"""One pace for each endpoint. `pace.py` holds the queue, and the others each learn one limit."""
