"""How everything is doing: problems, status, the overview, Prometheus's series and the digest."""
