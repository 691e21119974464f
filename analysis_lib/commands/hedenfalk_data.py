"""Download or locate the Hedenfalk expression table, or rebuild the ranks that we ship."""

import argparse
import sys

from analysis_lib import datasets
from analysis_lib.files import write_together


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="hedenfalk-data", description=__doc__)
    parser.add_argument("action", choices=["download", "locate", "rebuild"])
    action = parser.parse_args(argv).action
    try:
        if action == "download" and datasets.find_table() is None:
            datasets.download()
        datasets.hedenfalk_table()  # checks that it is there, and is the right file
        if action == "rebuild":
            ranks = datasets.ranks_from_table().to_csv(float_format="%g", lineterminator="\n")
            write_together({datasets.RANKS: ranks.encode()})
    except (OSError, ValueError) as error:
        sys.exit(f"Could not {action}: {error}")
    print(datasets.RANKS if action == "rebuild" else datasets.find_table())
