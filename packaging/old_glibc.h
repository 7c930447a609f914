// What derail uses of newer releases of glibc. The manylinux build includes it ahead of every source.
#pragma once

#include <dirent.h>
#include <spawn.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <unistd.h>
// Its macros would spoil the enumerations of <sys/mount.h>, so it comes after that.
#include <linux/mount.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>

#define SYS_close_range __NR_close_range
#define SYS_faccessat2 __NR_faccessat2
#define SYS_io_uring_enter __NR_io_uring_enter
#define SYS_io_uring_setup __NR_io_uring_setup
#define SYS_landlock_add_rule __NR_landlock_add_rule
#define SYS_landlock_create_ruleset __NR_landlock_create_ruleset
#define SYS_landlock_restrict_self __NR_landlock_restrict_self
#define SYS_openat2 __NR_openat2
#define SYS_pidfd_getfd __NR_pidfd_getfd
#define SYS_pidfd_open __NR_pidfd_open

inline int close_range(unsigned first, unsigned last, int flags) {
  return static_cast<int>(syscall(__NR_close_range, first, last, flags));
}

inline const char* sigdescr_np(int signal) {
  return signal > 0 && signal <= SIGSYS ? sys_siglist[signal] : nullptr;
}

extern "C" const char* const sys_sigabbrev[];
inline const char* sigabbrev_np(int signal) {
  return signal > 0 && signal <= SIGSYS ? sys_sigabbrev[signal] : nullptr;
}

// The errors that a fault can name.
inline const char* strerrorname_np(int error) {
  switch (error) {
#define DERAIL_NAMED(code) \
  case code:               \
    return #code;
    DERAIL_NAMED(EACCES)
    DERAIL_NAMED(EDQUOT)
    DERAIL_NAMED(EFBIG)
    DERAIL_NAMED(EIO)
    DERAIL_NAMED(ENOSPC)
    DERAIL_NAMED(EPERM)
    DERAIL_NAMED(EROFS)
    DERAIL_NAMED(ESTALE)
    DERAIL_NAMED(ETIMEDOUT)
#undef DERAIL_NAMED
    default:
      return "an error";
  }
}

#define AT_RECURSIVE 0x8000

inline int mount_setattr(int folder, const char* path, unsigned flags, mount_attr* attributes, size_t size) {
  return static_cast<int>(syscall(__NR_mount_setattr, folder, path, flags, attributes, size));
}

// It misses what another thread opens before the spawn.
inline int posix_spawn_file_actions_addclosefrom_np(posix_spawn_file_actions_t* actions, int first) {
  DIR* const open_files = opendir("/proc/self/fd");
  if (open_files == nullptr) return errno;
  while (const dirent* entry = readdir(open_files)) {
    if (const int number = atoi(entry->d_name); number >= first)
      posix_spawn_file_actions_addclose(actions, number);
  }
  return closedir(open_files);
}
