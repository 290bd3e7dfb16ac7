"""TFLite models: the parser, LiteRT's Interpreter interface, and the delegate."""
