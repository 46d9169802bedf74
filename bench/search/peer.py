"""Runs Optuna's TPE as tpe.go runs ours, and prints each seed's regret as JSON.

Arguments: FUNCTION SEEDS TRIALS PARALLEL
"""

import json
import math
import sys
import warnings

import optuna


def branin(x):
    a, b = 15 * x[0] - 5, 15 * x[1]
    valley = b - 5.1 * a * a / (4 * math.pi**2) + 5 * a / math.pi - 6
    return valley**2 + 10 * (1 - 1 / (8 * math.pi)) * math.cos(a) + 10 - 0.397887


def hartmann(x):
    a = [[10, 3, 17, 3.5, 1.7, 8], [0.05, 10, 17, 0.1, 8, 14], [3, 3.5, 1.7, 10, 17, 8], [17, 8, 0.05, 10, 0.1, 14]]
    p = [
        [1312, 1696, 5569, 124, 8283, 5886],
        [2329, 4135, 8307, 3736, 1004, 9991],
        [2348, 1451, 3522, 2883, 3047, 6650],
        [4047, 8828, 8732, 5743, 1091, 381],
    ]
    return 3.32237 - sum(
        depth * math.exp(-sum(a[i][j] * (x[j] - p[i][j] / 1e4) ** 2 for j in range(6)))
        for i, depth in enumerate([1, 1.2, 3, 3.2])
    )


def search(function, dimensions, sampler):
    study = optuna.create_study(sampler=sampler)
    space = {f"x{i}": optuna.distributions.FloatDistribution(0, 1) for i in range(dimensions)}
    asked = []
    for ended in range(trials):
        while len(asked) < min(ended + parallel, trials):
            asked.append(study.ask(space))
        study.tell(asked[ended], function([asked[ended].params[name] for name in space]))
    return study.best_value


warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
optuna.logging.set_verbosity(optuna.logging.ERROR)
problem = {"Branin": (branin, 2), "Hartmann-6": (hartmann, 6)}[sys.argv[1]]
seeds, trials, parallel = map(int, sys.argv[2:])
settings = {"default TPE": {}, "multivariate TPE with constant liar": {"multivariate": True, "constant_liar": True}}
results = [
    {
        "name": f"Optuna {optuna.__version__}, {name}",
        "regrets": [search(*problem, optuna.samplers.TPESampler(seed=seed, **options)) for seed in range(seeds)],
    }
    for name, options in settings.items()
]
json.dump(results, sys.stdout)
