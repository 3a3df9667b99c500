"""What every stage shares: values, errors, arrays, graphs, kernels and tasks."""
