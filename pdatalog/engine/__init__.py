"""From a query to its answers: grounds it, in parts if it is large, and hands it to inference."""
