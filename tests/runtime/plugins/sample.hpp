#pragma once

struct sample_table {
  static constexpr const char* kind = "sample";
  static constexpr int revision = 3;
  int (*twice)(int);
};
