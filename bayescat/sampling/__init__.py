"""The PyMC model, its compiled form, and the sampler that makes a fit from them."""
