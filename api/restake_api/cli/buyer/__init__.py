"""Commands for offers, orders, leases and jobs."""
