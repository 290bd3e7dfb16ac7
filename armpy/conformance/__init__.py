"""Cases that every backend must pass, and the tools that build and judge them. Operator cases need LiteRT."""
