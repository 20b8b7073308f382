"""The best recovery that `SceneTask` allows: posterior means, given the true population."""

import numpy as np
from scipy.special import softmax

import bayescat as bc

MODEL, SPREADS, N_SUBJECTS = bc.RLWM(lapse=0), np.array([0.7, 0.4, 0.7, 1.0]), 1000


def correlations(means: np.ndarray) -> dict[str, float]:
    """By importance sampling from the population, so with no Markov chain."""
    links = {name: MODEL.link(name) for name in MODEL.free}
    learners = {
        name: bc.Population(float(link.to_natural(mean)), sd)
        for (name, link), mean, sd in zip(links.items(), means, SPREADS, strict=True)
    }
    data = bc.simulate(MODEL, bc.tasks.SceneTask(), learners, n_subjects=N_SUBJECTS, seed=1)
    points = means + SPREADS * np.random.default_rng(0).standard_normal((N_SUBJECTS, 1000, 4))
    scores = bc.Likelihood(MODEL, data).by_subject(points.swapaxes(0, 1))
    estimates = np.vecmat(softmax(scores.T, axis=1), points)
    truth = data.frame.groupby("subject").first().loc[list(data.subjects)]
    return {
        name: np.corrcoef(link.from_natural(truth[f"true_{name}"]), found)[0, 1].round(2).item()
        for (name, link), found in zip(links.items(), estimates.T, strict=True)
    }


if __name__ == "__main__":
    for median in np.exp(2), 15:
        found = correlations(np.array([-1, np.log(median), -2, 0]))
        print(f"Median inverse_temperature {median:.1f}: {found}")
