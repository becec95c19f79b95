"""Runs the rows of apps/bench/patterns/ once each. The arguments are `tutti` and that program."""

import re
import subprocess
import sys
import unittest

from groups import GROUPS
from jobs import Job, JobFailed

TUTTI, PROGRAM = sys.argv[1:3]
ROWS = list(dict.fromkeys(row for group in GROUPS.values() if group.patterns
                          for row in group.targets))


def run_once(ranks, rows):
    return Job([TUTTI, "run", "-n", str(ranks), PROGRAM, "--json", "--once", *rows]).run(50)


class Patterns(unittest.TestCase):
    def test_every_row_yields_a_figure(self):
        for ranks in (2, 3):
            rows = [row for row in ROWS if not row.startswith("server_")] + [f"server_{ranks - 1}"]
            for _, together in GROUPS["more"].jobs(rows):
                with self.subTest(ranks=ranks, first=together[0]):
                    figures = run_once(ranks, together)
                    self.assertEqual(list(figures), together)
                    self.assertGreater(min(figures.values()), 0)

    def test_every_pattern_is_in_a_group(self):
        usage = subprocess.check_output([TUTTI, "run", "-n", "1", PROGRAM, "--help"], text=True)
        self.assertEqual(set(re.findall(r"(?m)^  (\w+?)(?:_<\w+>)?$", usage)),
                         {re.sub(r"_\d+(B|KiB|MiB)?$", "", row) for row in ROWS})

    def test_it_says_why_rows_cannot_run(self):
        for rows, why in [(["halo"], "unknown row 'halo'"),
                          (["scan_12B"], "multiple of 8"),
                          (["bcast_99999999GiB"], "memory"),
                          (["server_3"], "a rank for each client"),
                          (["barrier", "threads_sendrecv_8B"], "by themselves")]:
            with self.subTest(rows=rows), self.assertRaisesRegex(JobFailed, why):
                run_once(2, rows)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
