"""How a fit was sampled."""

from dataclasses import dataclass

from bayescat.errors import InputError, check_whole

# Raised when the sampler changes, so that no study mixes the draws of two.
SAMPLER_VERSION = 2


@dataclass(frozen=True)
class Settings:
    """The sampler's settings. `draws` and `tune` are for each chain."""

    draws: int
    tune: int
    chains: int
    seed: int
    target_accept: float
    method: str = "nuts"  # or "default". A fit that does not say was made by NUTS.
    # Of fits that were saved by bayescat 0.1, whose reports must still describe them.
    jumps: bool = False  # whether NUTS took turns with jumps between each subject's modes
    runs: int = 1  # joined end to end in each chain, each after its own warm-up

    def __post_init__(self) -> None:
        for name, least in {"draws": 1, "tune": 1, "chains": 1, "seed": 0}.items():
            check_whole(name, getattr(self, name), least)
            object.__setattr__(self, name, int(getattr(self, name)))
        if not 0 < self.target_accept < 1:
            raise InputError(f"target_accept={self.target_accept} must lie between 0 and 1.")
