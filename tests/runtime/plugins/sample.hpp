#pragma once

struct sample_table {
  static constexpr int revision = 3;
  int (*twice)(int);
};
