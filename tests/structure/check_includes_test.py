import tempfile
import unittest
from pathlib import Path

from check_includes import problems


def problems_in(files: dict[str, str]) -> str:
    with tempfile.TemporaryDirectory() as root:
        for name, text in files.items():
            Path(root, name).parent.mkdir(parents=True, exist_ok=True)
            Path(root, name).write_text(text)
        return "\n".join(problems(Path(root)))


class Includes(unittest.TestCase):
    def test_one_way_passes(self) -> None:
        self.assertEqual(problems_in({"runtime/a/x.hpp": "",
                                      "actors/b/y.hpp": '#include "runtime/a/x.hpp"'}), "")

    def test_a_higher_layer_is_named(self) -> None:
        self.assertIn("runtime/a/x.hpp includes actors/include/tutti/y.hpp, which is in a higher",
                      problems_in({"runtime/a/x.hpp": "#include <tutti/y.hpp>",
                                   "actors/include/tutti/y.hpp": ""}))

    def test_an_installed_header_needs_no_other(self) -> None:
        self.assertIn("is installed",
                      problems_in({"runtime/include/tutti/x.hpp": '#include "runtime/a/y.hpp"',
                                   "runtime/a/y.hpp": ""}))

    def test_a_cycle_of_three_folders_is_named(self) -> None:
        self.assertIn("include each other",
                      problems_in({"actors/a/x.hpp": '#include "actors/b/y.hpp"',
                                   "actors/b/y.hpp": '#include "actors/c/z.hpp"',
                                   "actors/c/z.hpp": "",
                                   "actors/c/z.cpp": '#include "actors/a/x.hpp"'}))


if __name__ == "__main__":
    unittest.main()
