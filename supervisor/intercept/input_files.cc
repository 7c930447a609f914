#include "derail/supervisor/intercept/input_files.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include "derail/checkpoint/storage/disk_state.h"
#include "derail/core/descriptor.h"
#include "derail/core/paths.h"
#include "derail/core/text.h"
#include "derail/inject/scratch.h"

namespace derail {
namespace {

Path list_of_inputs(const Workspace& workspace) { return workspace.store() / "inputs"; }

// Python opens only the compiled module, which it may write again at any time (PEP 3147).
Path source_of_bytecode(const Path& cached) {
  const std::string name = cached.filename();
  return cached.parent_path().parent_path() / (name.substr(0, name.find('.')) + ".py");
}

}  // namespace

void InputFiles::note(const Path& opened) {
  const Path path = is_bytecode_cache(opened.native()) ? source_of_bytecode(opened) : opened;
  // What the kernel shows of itself is as new as the last look at it.
  const bool is_the_kernels = is_within(path, "/proc") || is_within(path, "/sys") ||
                              (is_within(path, "/dev") && !is_within(path, "/dev/shm"));
  if (is_the_kernels || workspace_.owns(path) || !paths_.insert(path).second) return;
  struct stat status {};
  if (stat(path.c_str(), &status) < 0) return;
  // One that has changed since derail began is the job's own. Another machine's clock may be ahead.
  const int64_t modified = nanoseconds_of(status.st_mtim);
  const std::chrono::nanoseconds now = std::chrono::system_clock::now().time_since_epoch();
  if (modified < workspace_.created() || modified > now.count())
    records_ += fmt::format("{} {} {}", path.native(), status.st_size, modified) + '\0';
}

void InputFiles::add_to_list() const {
  const Path list = list_of_inputs(workspace_);
  write_all(open_file(list, O_WRONLY | O_CREAT | O_APPEND, 0600).get(), records_, list.native());
}

uint64_t InputFiles::digest_of_list(const Workspace& workspace) {
  const std::string list = try_read_file(list_of_inputs(workspace)).value_or("");
  const std::vector<std::string_view> records = split(list, '\0');
  uint64_t digest = 0;
  for (const std::string_view record : std::set(records.begin(), records.end()))
    digest = digest_of(record, digest);
  return digest;
}

}  // namespace derail
