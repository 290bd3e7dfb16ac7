"""From a model file and input files to results that people can read."""
