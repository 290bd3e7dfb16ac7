"""From a model file and input files to results that people can read. It is what `armpy run` reports."""

from armpy.prediction.predictor import Prediction, Predictor, predict

__all__ = ["Prediction", "Predictor", "predict"]
