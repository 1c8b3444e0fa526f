"""The models that metrics run. Only these modules of `evaluation` import torch."""
