"""Network access host by host, for sandboxes that have no network of their own."""
