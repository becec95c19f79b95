#pragma once

#include "actors/core/region.hpp"

#include <tutti/reducer.hpp>

// Copies and reductions between regions of equal size. Those with a layout are packed in pieces.

namespace tutti::detail {

void copy_packing(const region& to, const region& from);
void reduce_packing(const reduction& how, const region& to, const region& left,
                    const region& right);

/// The two are the same memory or do not overlap.
inline void copy_region(const region& to, const region& from) {
  // The rare call gets copies, so that the regions themselves can stay in registers.
  if (!to.contiguous() || !from.contiguous()) [[unlikely]]
    copy_packing(region{to}, region{from});
  else if (to.base != from.base)
    copy_bytes(to.base, from.base, to.size);
}

inline void reduce_regions(const reduction& how, const region& to, const region& left,
                           const region& right) {
  if (!to.contiguous() || !left.contiguous() || !right.contiguous()) [[unlikely]]
    reduce_packing(how, region{to}, region{left}, region{right});
  else if (to.size != 0)
    how(to.base, left.base, right.base, to.size);
}

} // namespace tutti::detail
