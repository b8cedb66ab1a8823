"""Report the share of MindSpore's public names that tensorc has, and of their signatures that it accepts."""

import argparse
import json
import pathlib
import subprocess
import sys

DESCRIBE = pathlib.Path(__file__).with_name("describe.py")


def described(interpreter):
    return json.loads(subprocess.check_output([interpreter, DESCRIBE], text=True).splitlines()[-1])


def accepts(ours, theirs):
    """Whether every call that fits their signature fits ours, and gets the same defaults."""
    defaults = {name: default for name, default, _ in ours}
    places = [name for name, _, keyword_only in theirs if not keyword_only]
    return (
        [name for name, _, keyword_only in ours if not keyword_only][: len(places)] == places
        and all(name in defaults and default in (None, defaults[name]) for name, default, _ in theirs)
        and all(default is not None or name in [each[0] for each in theirs] for name, default in defaults.items())
    )


def written(parameters):
    return "(" + ", ".join(name if default is None else f"{name}={default}" for name, default, _ in parameters) + ")"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="a Python that has MindSpore 2.7.0")
    parser.add_argument("--tensorc", default="build/tensorc")
    parser.add_argument("--least", type=float, default=85, help="fail if a group has a smaller percentage of names")
    parser.add_argument("-v", "--verbose", action="store_true", help="list what is missing and what differs")
    options = parser.parse_args()

    reference, own, shares = described(options.python), described(options.tensorc), []
    for group, theirs in reference.items():
        ours = own[group]
        missing = sorted(theirs.keys() - ours.keys())
        compared = [name for name in theirs if theirs[name] is not None and ours.get(name) is not None]
        different = [name for name in compared if not accepts(ours[name], theirs[name])]
        present, same = len(theirs) - len(missing), len(compared) - len(different)
        shares.append(100 * present / len(theirs))
        print(
            f"{group:7} names {present:4} / {len(theirs):<4} {shares[-1]:5.1f}%   signatures {same:4} / {len(compared)}"
        )
        if options.verbose:
            print("    missing:", *missing)
            for name in different:
                print(f"    {name}{written(theirs[name])} is {written(ours[name])}")
    return min(shares) < options.least


sys.exit(main())
