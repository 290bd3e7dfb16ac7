"""Cases that every backend must pass, and the tools that build and judge them. It needs the `test` extra."""
