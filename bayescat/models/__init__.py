"""The built-in models, in one short file each. `bayescat.registry` lists them."""
