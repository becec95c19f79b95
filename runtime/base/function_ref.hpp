#pragma once

#include <type_traits>
#include <utility>

namespace tutti::detail {

template <class Signature>
class function_ref;

/// Refers to a callable that outlives it. Unlike `std::function` it never allocates.
template <class Result, class... Args>
class function_ref<Result(Args...)> {
public:
  template <class F>
    requires(!std::is_same_v<F, function_ref> && std::is_invocable_r_v<Result, const F&, Args...>)
  function_ref(const F& function)
      : object_(&function), call_([](const void* object, Args... args) -> Result {
          return (*static_cast<const F*>(object))(std::forward<Args>(args)...);
        }) {}

  Result operator()(Args... args) const { return call_(object_, std::forward<Args>(args)...); }

private:
  const void* object_;
  Result (*call_)(const void*, Args...);
};

} // namespace tutti::detail
