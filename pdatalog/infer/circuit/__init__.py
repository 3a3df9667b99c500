"""Inference planned once, as an arithmetic circuit that runs forward and backward under any weights and evidence."""
