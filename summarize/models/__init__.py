"""Loading, saving and running transformers encoder-decoders."""
