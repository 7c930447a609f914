#include "derail/supervisor/process/namespaces.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/capability.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>

#include "derail/core/child_process.h"
#include "derail/core/descriptor.h"
#include "derail/core/error.h"
#include "derail/core/frames.h"

namespace derail {
namespace {

void enter_with_user_namespace(int flags) {
  const uid_t user = geteuid();
  const gid_t group = getegid();
  checked(unshare(flags | CLONE_NEWUSER), "make a user namespace");
  write_file("/proc/self/setgroups", "deny");
  write_file("/proc/self/uid_map", fmt::format("{0} {0} 1", user));
  write_file("/proc/self/gid_map", fmt::format("{0} {0} 1", group));
}

bool enter_beside(pid_t other, int flags) {
  const ScopedFd users(other != 0 ? open(fmt::format("/proc/{}/ns/user", other).c_str(), O_RDONLY | O_CLOEXEC)
                                  : -1);
  return users && setns(users.get(), CLONE_NEWUSER) == 0 && unshare(flags) == 0;
}

void raise_loopback() {
  const ScopedFd fd(checked(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), "make a socket"));
  ifreq request{};
  std::string_view("lo").copy(request.ifr_name, IFNAMSIZ - 1);
  request.ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING;
  checked(ioctl(fd.get(), SIOCSIFFLAGS, &request), "bring up the loopback interface");
}

}  // namespace

void enter_namespaces(Namespaces wanted) {
  const int flags = (wanted.mounts ? CLONE_NEWNS : 0) | (wanted.network ? CLONE_NEWNET : 0);
  if (flags == 0) return;
  if (unshare(flags) < 0 && !enter_beside(wanted.beside, flags)) enter_with_user_namespace(flags);
  if (wanted.mounts) checked(mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr), "make mounts private");
  if (wanted.network) raise_loopback();
}

void keep_right_to_join_namespaces() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> sets{};
  if (geteuid() == 0 || syscall(SYS_capget, &header, sets.data()) < 0) return;
  sets[0].inheritable = sets[0].permitted;
  syscall(SYS_capset, &header, sets.data());
  for (const int right : {CAP_SYS_ADMIN, CAP_SYS_CHROOT})
    prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, right, 0, 0);
}

std::optional<std::string> why_namespaces_fail(Namespaces wanted, const std::function<void()>& next) {
  Pipe pipe = make_pipe();
  const ChildProcess child([&] {
    std::optional<std::string> failure;
    try {
      enter_namespaces(wanted);
      if (next) next();
    } catch (const std::exception& error) {
      failure = error.what();
    }
    write_all(pipe.writer.get(), message_frame(failure), "a pipe");
  });
  pipe.writer.reset();
  const auto answer = FrameReader(std::move(pipe.reader)).next();
  if (!answer) return "the system killed the process that asked for one";
  return decode_message<std::optional<std::string>>(*answer);
}

void bind_mount(const Path& from, const Path& to) {
  checked(mount(from.c_str(), to.c_str(), nullptr, MS_BIND | MS_REC, nullptr), "mount at", to.native());
}

void bind_mount_read_only(const Path& from, const Path& to) {
  bind_mount(from, to);
  mount_attr attributes{.attr_set = MOUNT_ATTR_RDONLY};
  if (mount_setattr(AT_FDCWD, to.c_str(), AT_RECURSIVE, &attributes, sizeof(attributes)) == 0) return;
  // Before Linux 5.12. A user namespace has to repeat the flags that it may not clear.
  struct statvfs status {};
  checked(statvfs(to.c_str(), &status), "inspect", to.native());
  const unsigned long kept = status.f_flag & (MS_NOSUID | MS_NODEV | MS_NOEXEC);
  checked(mount(nullptr, to.c_str(), nullptr, MS_REMOUNT | MS_BIND | MS_RDONLY | kept, nullptr), "protect",
          to.native());
}

}  // namespace derail
