"""A host tool. It runs outside the sandbox, so the team never holds the database or its path.

ORDERS_DB=orders.db sandtower run "What has customer 7 spent?" \
    --tool examples/teams/tools.py:customer_orders
"""

import os
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Annotated


def customer_orders(customer: Annotated[int, "The customer's number"]) -> str:
    """List one customer's orders as CSV, with the columns day and amount."""
    address = Path(os.environ["ORDERS_DB"]).resolve().as_uri() + "?mode=ro"
    with closing(sqlite3.connect(address, uri=True)) as database:
        query = "SELECT day, amount FROM orders WHERE customer = ? ORDER BY day"
        rows = database.execute(query, [customer]).fetchall()
    return "\n".join(["day,amount", *(f"{day},{amount}" for day, amount in rows)])
