#include "derail/supervisor/sandbox/landlock.h"

#include <fcntl.h>
#include <linux/landlock.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "derail/core/error.h"

namespace derail {
namespace {

constexpr uint64_t truncate_right = uint64_t{1} << 14;  // Newer than Debian 12's headers.
constexpr uint64_t file_rights = LANDLOCK_ACCESS_FS_WRITE_FILE | truncate_right;
constexpr uint64_t all_rights = file_rights | LANDLOCK_ACCESS_FS_REMOVE_DIR | LANDLOCK_ACCESS_FS_REMOVE_FILE |
                                LANDLOCK_ACCESS_FS_MAKE_CHAR | LANDLOCK_ACCESS_FS_MAKE_DIR |
                                LANDLOCK_ACCESS_FS_MAKE_REG | LANDLOCK_ACCESS_FS_MAKE_SOCK |
                                LANDLOCK_ACCESS_FS_MAKE_FIFO | LANDLOCK_ACCESS_FS_MAKE_BLOCK |
                                LANDLOCK_ACCESS_FS_MAKE_SYM | LANDLOCK_ACCESS_FS_REFER;

void grant(int rules, const Path& path) {
  const ScopedFd fd(open(path.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
  struct stat status {};
  if (fstat(fd.get(), &status) < 0 || S_ISLNK(status.st_mode)) return;
  const landlock_path_beneath_attr rule{S_ISDIR(status.st_mode) ? all_rights : file_rights, fd.get()};
  syscall(SYS_landlock_add_rule, rules, LANDLOCK_RULE_PATH_BENEATH, &rule, 0);
}

void grant_around(int rules, const Path& path, const std::vector<Path>& protected_paths) {
  const auto any = [&](auto test) { return std::ranges::any_of(protected_paths, test); };
  if (any([&](const Path& other) { return other == path; })) return;
  if (!any([&](const Path& other) { return is_within(other, path); })) return grant(rules, path);
  std::error_code error;
  for (std::filesystem::directory_iterator entry(path, error), end; !error && entry != end;
       entry.increment(error)) {
    grant_around(rules, entry->path(), protected_paths);
  }
}

}  // namespace

bool has_landlock() {
  return syscall(SYS_landlock_create_ruleset, nullptr, 0, LANDLOCK_CREATE_RULESET_VERSION) >= 3;
}

ScopedFd make_write_rules(const std::vector<Path>& protected_paths, const Path& writable) {
  const landlock_ruleset_attr handled{all_rights};
  ScopedFd rules(static_cast<int>(
      checked(syscall(SYS_landlock_create_ruleset, &handled, sizeof(handled), 0), "use Landlock")));
  grant_around(rules.get(), "/", protected_paths);
  grant(rules.get(), writable);
  return rules;
}

void enforce_write_rules(int rules) {
  checked(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "give up privileges");
  checked(syscall(SYS_landlock_restrict_self, rules, 0), "use Landlock");
}

}  // namespace derail
