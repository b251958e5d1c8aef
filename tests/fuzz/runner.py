"""The fuzzers' command line: checks a range of seeds, in one or several processes."""

import argparse
import collections
import functools
import math
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor

from glbackend import GLBackend
from tests.fuzz.device_profiles import DEVICE_PROFILES, create_backend, select_profile

_MAX_BATCH_SIZE = 150  # seeds for one backend, which keeps every program that it has compiled


def run_seeds(description, check_seed):
    """Call `check_seed(seed, backend)` for each seed, print the reports that it returns, and return the exit status."""
    arguments = _parse_arguments(description)
    start, seeds_by_profile = time.time(), collections.defaultdict(list)
    for seed in range(arguments.first_seed, arguments.first_seed + arguments.count):
        profile, checked = select_profile(seed)
        seeds_by_profile[arguments.profile or profile, checked and not arguments.unchecked].append(seed)
    # The seeds of a batch share a backend, and so its compiled programs.
    batch_size, batches = min(_MAX_BATCH_SIZE, math.ceil(arguments.count / (2 * arguments.jobs - 1))), []
    for profile, seeds in seeds_by_profile.items():
        batches += [(profile, seeds[index : index + batch_size]) for index in range(0, len(seeds), batch_size)]
    batches.sort(key=lambda batch: -len(batch[1]))
    check_batch = functools.partial(_check_batch, check_seed, start + arguments.seconds)
    if arguments.jobs == 1:
        counts = list(map(check_batch, batches))
    else:
        with ProcessPoolExecutor(arguments.jobs, multiprocessing.get_context("spawn")) as pool:
            counts = list(pool.map(check_batch, batches))
    graph_count, failure_count = map(sum, zip((0, 0), *counts, strict=True))
    seconds = time.time() - start
    with GLBackend() as backend:
        print(
            f"{failure_count} failures in {graph_count} graphs on {backend.device.name}, "
            f"in {seconds:.0f} s: {graph_count / seconds:.2f} graphs per second"
        )
    return int(failure_count > 0)


def _parse_arguments(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("first_seed", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument("--jobs", type=int, default=1, help="number of processes")
    parser.add_argument("--seconds", type=float, default=math.inf, help="time limit, in seconds")
    parser.add_argument("--profile", choices=DEVICE_PROFILES, help="one device profile for all seeds")
    parser.add_argument("--unchecked", action="store_true", help="never use the validation mode, which compiles slowly")
    arguments = parser.parse_args()
    if min(arguments.count, arguments.jobs) < 1:
        parser.error("count and --jobs must be at least 1")
    return arguments


def _check_batch(check_seed, deadline, batch):
    """Return the number of seeds that were checked before `deadline`, and the number that failed."""
    (profile, seeds), graph_count, failure_count = batch, 0, 0
    if time.time() > deadline:
        return 0, 0
    with create_backend(_get_default_device(), *profile) as backend:
        for seed in seeds:
            if time.time() > deadline:
                break
            graph_count += 1
            if report := check_seed(seed, backend):
                failure_count += 1
                print(f"seed {seed}, {profile}, {report}\n", flush=True)
    return graph_count, failure_count


@functools.cache
def _get_default_device():
    with GLBackend() as backend:
        return backend.device
