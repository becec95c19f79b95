"""The rules by which compare.py turns runs into ratios."""

import contextlib
import io
import unittest

from groups import GROUPS
from jobs import JobFailed
from method import REPEATS, TRIES, Group, median_ratio, summarise, time_rows

GROUP = Group("two ranks", "shm", 2, {})


class Scripted:
    """A contender whose runs give (time, distance) or fail, in turn. The last is repeated."""

    def __init__(self, name, log, *runs):
        self.name, self.log, self.runs = name, log, list(runs)

    def job(self, _group, _rows):
        return self

    def run(self, _seconds):
        self.log.append(self.name)
        result = self.runs.pop(0) if len(self.runs) > 1 else self.runs[0]
        if result is None:
            raise JobFailed("it crashed")
        return {"barrier": result[0], "barrier_distance": result[1]}


class Method(unittest.TestCase):
    def times(self, rounds, same_distance=False, **runs):
        """Returns the times by name and round, and the names in the order in which they ran."""
        log = []
        contenders = [Scripted(name, log, *each) for name, each in runs.items()]
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            times = time_rows(GROUP, ["barrier"], contenders, rounds, same_distance, 1)
        return {each.name: found for each, found in times["barrier"].items()}, "".join(log)

    def test_a_ratio_pairs_each_round_with_its_fastest_peer(self):
        ours = {0: 10, 1: 100, 2: 20}
        peers = [{0: 30, 1: 500, 2: 100}, {0: 90, 1: 200, 2: 400}]
        self.assertEqual(median_ratio(ours, peers), 3)

    def test_a_round_without_a_peer_does_not_count(self):
        self.assertEqual(median_ratio({0: 10, 1: 10}, [{1: 5}]), 0.5)
        self.assertIsNone(median_ratio({0: 10}, [{1: 5}]))

    def test_the_order_rotates(self):
        _, order = self.times(3, a=[(1, 1)], b=[(1, 1)], c=[(1, 1)])
        self.assertEqual(order, "abc" "bca" "cab")

    def test_only_failures_in_a_row_put_a_contender_out(self):
        times, order = self.times(9, a=[None, None, (7, 1), None], b=[(1, 1)])
        self.assertEqual(times["a"], {2: 7})
        self.assertEqual(order.count("a"), 3 + TRIES)

    def test_a_run_is_repeated_for_its_distance_and_never_for_its_time(self):
        times, order = self.times(1, True, a=[(1, 200), (5, 60)], b=[(900, 50)], c=[(2, 55)])
        self.assertEqual(order, "abca")
        self.assertEqual(times, {"a": {0: 5}, "b": {0: 900}, "c": {0: 2}})

    def test_repeating_has_an_end(self):
        times, order = self.times(1, True, a=[(4, 200)], b=[(1, 50)], c=[(2, 50)])
        self.assertEqual(order.count("a"), 1 + REPEATS)
        self.assertEqual(times["a"], {0: 4})


class Summary(unittest.TestCase):
    def test_the_mean_is_geometric_and_a_row_counts_as_4_at_most(self):
        self.assertEqual(summarise({"a": 1, "b": 100}, (1.9, 0.9)),
                         ("geometric mean 2.00 (must 1.9), worst row a 1.00 (must 0.9): holds",
                          True))

    def test_the_mean_and_the_worst_row_must_both_hold(self):
        ratios = {"a": 4, "b": 0.8, "c": 2.5}
        self.assertTrue(summarise(ratios, (1.9, 0.8))[1])
        self.assertFalse(summarise(ratios, (2.1, 0.8))[1])
        self.assertEqual(summarise(ratios, (None, 0.9)),
                         ("geometric mean 2.00, worst row b 0.80 (must 0.9): DOES NOT HOLD", False))

    def test_without_musts_there_is_no_verdict_and_the_worst_row_is_not_capped(self):
        self.assertEqual(summarise({"a": 5}, (None, None)),
                         ("geometric mean 4.00, worst row a 5.00", True))

    def test_a_row_without_a_ratio_fails_the_group(self):
        line, holds = summarise({"a": 3, "b": None}, (1.3, 0.9))
        self.assertIn("1 of 2 rows not compared", line)
        self.assertFalse(holds)
        self.assertFalse(summarise({"a": None}, (None, None))[1])


class Jobs(unittest.TestCase):
    def jobs(self, name, *rows):
        return [(each.ranks, together) for each, together in GROUPS[name].jobs(list(rows))]

    def test_patterns_share_a_job_except_those_with_threads(self):
        self.assertEqual(self.jobs("more", "barrier", "threads_sendrecv_8B", "scan_8B"),
                         [(2, ["barrier", "scan_8B"]), (2, ["threads_sendrecv_8B"])])

    def test_a_server_has_a_job_for_each_number_of_clients(self):
        self.assertEqual(self.jobs("server", "server_3", "server_31"),
                         [(4, ["server_3"]), (32, ["server_31"])])


if __name__ == "__main__":
    unittest.main()
