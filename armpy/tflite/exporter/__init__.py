"""Write networks as .tflite files."""
