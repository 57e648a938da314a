"""The routes: thin endpoints that hand a request to a service."""
