"""Run optimized networks."""
