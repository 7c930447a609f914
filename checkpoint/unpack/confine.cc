#include <fcntl.h>
#include <seccomp.h>
#include <unistd.h>

#include <memory>

#include "derail/checkpoint/unpack/unpackers.h"
#include "derail/core/text.h"

namespace derail::formats {

void confine() {
  const std::unique_ptr<void, decltype(&seccomp_release)> filter(seccomp_init(SCMP_ACT_ALLOW),
                                                                 seccomp_release);
  const auto refuse = [&](std::string_view name, int error,
                          std::initializer_list<scmp_arg_cmp> conditions = {}) {
    // A call that this processor does not have, or that is newer than the library, has no number.
    const int call = seccomp_syscall_resolve_name(std::string(name).c_str());
    if (call >= 0 && seccomp_rule_add_array(filter.get(), SCMP_ACT_ERRNO(error), call, conditions.size(),
                                            std::data(conditions)) < 0)
      throw Error("cannot confine derail-unpack");
  };
  for (const std::string_view name :
       split("socket ptrace process_vm_writev pidfd_send_signal tkill rt_sigqueueinfo creat truncate link "
             "linkat symlink "
             "symlinkat unlink unlinkat rename renameat renameat2 mkdir mkdirat rmdir mknod mknodat chmod "
             "fchmod "
             "fchmodat fchmodat2 chown fchown lchown fchownat utime utimes utimensat futimesat setxattr "
             "lsetxattr "
             "fsetxattr removexattr lremovexattr fremovexattr mount open_by_handle_at",
             ' '))
    refuse(name, EPERM);
  // A filter cannot see their arguments. Programs fall back to older calls.
  for (const char* name : {"openat2", "io_uring_setup"}) refuse(name, ENOSYS);
  for (const scmp_datum_t flag : {O_WRONLY, O_RDWR, O_CREAT, O_TRUNC}) {
    refuse("open", EROFS, {{1, SCMP_CMP_MASKED_EQ, flag, flag}});
    refuse("openat", EROFS, {{2, SCMP_CMP_MASKED_EQ, flag, flag}});
  }
  for (const char* name : {"kill", "tgkill"})
    refuse(name, EPERM, {{0, SCMP_CMP_NE, static_cast<scmp_datum_t>(getpid()), 0}});
  if (seccomp_load(filter.get()) < 0)
    throw Error("cannot confine derail-unpack: this system has no seccomp filters");
}

}  // namespace derail::formats
