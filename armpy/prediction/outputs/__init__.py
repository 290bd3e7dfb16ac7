"""What a model's results say. `reporter` picks among the other modules."""
