"""Payment for HTTP requests. Only `transport` knows whether its caller blocks or awaits."""
