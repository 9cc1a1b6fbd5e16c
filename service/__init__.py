"""The HTTP service: routes parse a request, call a collection, and format its answer."""
