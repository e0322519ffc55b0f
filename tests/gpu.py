"""The backend that the GPU tests use, which follows from the build of torch."""

import torch

GPU = "rocm" if torch.version.hip else "cuda"
