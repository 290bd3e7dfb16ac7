"""Cases for INetwork's Add...Layer calls, one module for each family. See `armpy.conformance.calls`."""
