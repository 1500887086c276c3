"""`mlprga reproduce`: the papers' tables and figures."""

from argparse import Namespace

from mlprga.papers import PAPERS, reproduce


def run(options: Namespace) -> None:
    for paper in [options.paper] if options.paper else PAPERS:
        result = reproduce(
            paper, options.out, quick=options.quick, n_jobs=options.n_jobs, verbose=options.verbose
        )
        print(
            f"Wrote {len(result.items)} tables and their pictures to {result.folder}; "
            "its README.md lists them."
        )
