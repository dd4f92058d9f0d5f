"""From a model's predictions back to maps, scores and pictures."""
