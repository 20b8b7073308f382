"""Prints the tables of docs/performance.md. Name some of them to run only those."""

import argparse
import warnings
from functools import partial

import against_stan
import interfaces
import llvmlite.binding as llvm
import pandas as pd
import pooch
import real_fits

import bayescat as bc

STAN_HOME = pooch.os_cache("bayescat") / "stan"
TABLES = {
    "gradients": partial(against_stan.gradients, STAN_HOME),
    "fits": partial(against_stan.whole_fits, STAN_HOME),
    "real": real_fits.real,
    "models": interfaces.models,
    "scaling": interfaces.scaling,
    "cores": interfaces.cores,
    "calls": interfaces.calls,
    "starting": interfaces.starting,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", choices=TABLES)
    warnings.simplefilter("ignore", bc.ConvergenceWarning)
    print("Processor:", llvm.get_host_cpu_name())
    for name in parser.parse_args().tables or TABLES:
        print(f"\n{pd.DataFrame(TABLES[name]()).round(2).to_string(index=False)}", flush=True)
