"""Rewrites and cuts that shrink a ground program before any method sees it."""
