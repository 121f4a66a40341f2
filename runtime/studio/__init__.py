"""A web page and an HTTP API for painting photos and rating the results."""
