"""Files and arrays as a model's inputs. `reader` picks among the other modules."""
