"""The padding-free forward pass, and the kernels and CUDA graphs that speed it up."""
