// The client of PMIx. The library is loaded only under a launcher that speaks it, so we call none
// of its functions by name, and use none of its macros that do.

#include "runtime/base/signals_blocked.hpp"
#include "runtime/bootstrap/key_value_store.hpp"
#include "runtime/bootstrap/launcher_clients.hpp"

#ifdef TUTTI_PMIX_LIBRARY

#include <fmt/format.h>

#include <cstdlib>
#include <future>

#include <dlfcn.h>
#include <pmix.h>

namespace tutti::detail {
namespace {

struct pmix_library {
  /// The library is never unloaded.
  result<void> load() {
    constexpr int mode = RTLD_LAZY | RTLD_GLOBAL; // Its plug-ins use its symbols.
    void* handle = ::dlopen("libpmix.so.2", mode);
    if (handle == nullptr)
      handle = ::dlopen(TUTTI_PMIX_LIBRARY, mode);
    const auto find = [&]<class Function>(Function& function, const char* name) {
      function = reinterpret_cast<Function>(::dlsym(handle, name));
      return function != nullptr;
    };
    if (handle != nullptr && find(init, "PMIx_Init") && find(finalize, "PMIx_Finalize") &&
        find(put, "PMIx_Put") && find(commit, "PMIx_Commit") && find(fence, "PMIx_Fence_nb") &&
        find(get, "PMIx_Get") && find(abort, "PMIx_Abort") && find(explain, "PMIx_Error_string"))
      return {};
    return start_failure(
        fmt::format("the launcher speaks PMIx, whose library cannot be loaded: {}", ::dlerror()));
  }

  result<void> check(const char* call, pmix_status_t status) const {
    if (status == PMIX_SUCCESS)
      return {};
    return start_failure(fmt::format("{} failed: {}", call, explain(status)));
  }

  decltype(&PMIx_Init) init = nullptr;
  decltype(&PMIx_Finalize) finalize = nullptr;
  decltype(&PMIx_Put) put = nullptr;
  decltype(&PMIx_Commit) commit = nullptr;
  decltype(&PMIx_Fence_nb) fence = nullptr;
  decltype(&PMIx_Get) get = nullptr;
  decltype(&PMIx_Abort) abort = nullptr;
  decltype(&PMIx_Error_string) explain = nullptr;
};

struct release_pmix_value {
  void operator()(pmix_value_t* value) const {
    if (value->type == PMIX_BYTE_OBJECT)
      std::free(value->data.bo.bytes);
    std::free(value);
  }
};

class pmix_store final : public key_value_store {
public:
  ~pmix_store() override {
    if (connected_)
      library_.finalize(nullptr, 0);
  }

  result<void> connect() {
    if (auto loaded = library_.load(); !loaded)
      return loaded;
    const auto status = [this] {
      const signals_blocked guard; // The library starts a thread.
      return library_.init(&self_, nullptr, 0);
    }();
    connected_ = status == PMIX_SUCCESS;
    const auto size =
        library_.check("PMIX_RANK tells of a launcher, but PMIx_Init", status).and_then([this] {
          return fetch(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE, PMIX_UINT32);
        });
    if (!size)
      return tl::unexpected{size.error()};
    const auto count = (*size)->data.uint32;
    if (self_.rank >= count || count > INT32_MAX)
      return failure(errc::protocol_error, joining_the_job,
                     fmt::format("PMIx makes this process rank {} of {}", self_.rank, count));
    size_ = static_cast<int>(count);
    return {};
  }

  int rank() const override { return static_cast<int>(self_.rank); }
  int size() const override { return size_; }

  result<void> put(const std::string& key, const std::string& value) override {
    auto bytes = value + '.'; // Not all versions carry an empty value.
    pmix_value_t wrapped{};
    wrapped.type = PMIX_BYTE_OBJECT;
    wrapped.data.bo = {bytes.data(), bytes.size()};
    return library_.check("PMIx_Put", library_.put(PMIX_GLOBAL, key.c_str(), &wrapped))
        .and_then([this] { return library_.check("PMIx_Commit", library_.commit()); });
  }

  /// Not all servers heed `PMIX_TIMEOUT`, so we keep the time.
  result<bool> fence(std::chrono::nanoseconds limit) override {
    // The callback owns `call`, since it may run after we have given up.
    auto call = std::make_unique<fence_call>();
    std::string_view{PMIX_COLLECT_DATA}.copy(call->collect.key, PMIX_MAX_KEYLEN);
    call->collect.value.type = PMIX_BOOL;
    call->collect.value.data.flag = true;
    auto outcome = call->done.get_future();
    const auto on_done = [](pmix_status_t status, void* data) {
      const std::unique_ptr<fence_call> finished{static_cast<fence_call*>(data)};
      finished->done.set_value(status);
    };
    fence_call* const handed = call.release();
    if (const auto status = library_.fence(nullptr, 0, &handed->collect, 1, on_done, handed);
        status != PMIX_SUCCESS)
      on_done(status == PMIX_OPERATION_SUCCEEDED ? PMIX_SUCCESS : status, handed);
    if (outcome.wait_for(limit) != std::future_status::ready)
      return false;
    return library_.check("PMIx_Fence", outcome.get()).map([] { return true; });
  }

  result<std::string> get(int owner, const std::string& key) override {
    return fetch(owner, key.c_str(), PMIX_BYTE_OBJECT).map([](const value_ptr& value) {
      const auto& [bytes, count] = value->data.bo;
      return count == 0 ? std::string{} : std::string{bytes, count - 1};
    });
  }

  bool abort_job(int status) override {
    return library_.abort(status, "a rank has aborted the job", nullptr, 0) == PMIX_SUCCESS;
  }

private:
  using value_ptr = std::unique_ptr<pmix_value_t, release_pmix_value>;

  struct fence_call {
    pmix_info_t collect{};
    std::promise<pmix_status_t> done;
  };

  result<value_ptr> fetch(pmix_rank_t owner, const char* key, pmix_data_type_t type) const {
    pmix_proc_t whose = self_;
    whose.rank = owner;
    pmix_value_t* raw = nullptr;
    auto status = library_.get(&whose, key, nullptr, 0, &raw);
    value_ptr value{raw};
    if (status == PMIX_SUCCESS && (!value || value->type != type))
      status = PMIX_ERR_TYPE_MISMATCH;
    return library_.check("PMIx_Get", status).map([&] { return std::move(value); });
  }

  pmix_library library_;
  pmix_proc_t self_{};
  int size_ = 0;
  bool connected_ = false;
};

} // namespace

result<std::unique_ptr<key_value_store>> open_pmix() {
  auto store = std::make_unique<pmix_store>();
  if (const auto connected = store->connect(); !connected)
    return tl::unexpected{connected.error()};
  return store;
}

} // namespace tutti::detail

#else

tutti::result<std::unique_ptr<tutti::detail::key_value_store>> tutti::detail::open_pmix() {
  return start_failure(
      "the launcher speaks PMIx, and Tutti was built without it; install its headers "
      "(libpmix-dev) and build again, or use `srun --mpi=pmi2`");
}

#endif
