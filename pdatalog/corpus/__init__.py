"""Documents with their words, links and labels, from tables, pages or arrays."""
