#include "derail/supervisor/machine.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <cstdlib>

#include "derail/core/child_process.h"
#include "derail/core/error.h"
#include "derail/core/text.h"
#include "derail/supervisor/network/network.h"
#include "derail/supervisor/process/filter.h"
#include "derail/supervisor/process/namespaces.h"
#include "derail/supervisor/sandbox/cleanup_process.h"
#include "derail/supervisor/sandbox/landlock.h"

namespace derail {
namespace {

using Remedies = std::vector<std::string>;

constexpr uint64_t mebibyte = uint64_t{1} << 20;
constexpr rlim_t descriptors_for_many_tasks = 4096;

std::string setting(const char* name) {
  return std::string(trim(try_read_file(Path("/proc/sys") / name).value_or("")));
}

bool is_set_in_status(const std::string& key) {
  const std::string status = try_read_file("/proc/self/status").value_or("");
  return status.find('\n' + key + ":\t") != std::string::npos &&
         status.find('\n' + key + ":\t0\n") == std::string::npos;
}

std::string container() {
  if (std::getenv("KUBERNETES_SERVICE_HOST") != nullptr) return "a Kubernetes pod";
  if (std::getenv("APPTAINER_CONTAINER") != nullptr || std::getenv("SINGULARITY_CONTAINER") != nullptr)
    return "an Apptainer container";
  if (is_present("/run/.containerenv")) return "a Podman container";
  if (is_present("/.dockerenv")) return "a Docker container";
  return std::getenv("container") != nullptr ? "a container" : "";
}

// A seccomp filter is how containers forbid these things, also those that do not show themselves.
Remedies in_containers(const char* docker, const char* kubernetes) {
  if (container().empty() && !is_set_in_status("Seccomp")) return {};
  return {fmt::format("under Docker or Podman, run with {}", docker),
          fmt::format("under Kubernetes, {}", kubernetes)};
}

// In a child, which may be killed for asking.
std::optional<std::string> why_fails(const std::function<void()>& attempt) {
  return why_namespaces_fail({}, attempt);
}

Ability tracing() {
  const auto cause = why_tracing_fails();
  Ability ability{"ptrace", !cause, cause.value_or("stacks, file triggers, disk faults and `explore` work"),
                  "there are no stacks, file triggers or disk faults, and `explore` is inconclusive"};
  if (!cause) return ability;
  ability.remedies = in_containers("--cap-add SYS_PTRACE", "add SYS_PTRACE to securityContext.capabilities");
  const std::string scope = setting("kernel/yama/ptrace_scope");
  if (scope == "2") ability.remedies.emplace_back("as root on the host: sysctl kernel.yama.ptrace_scope=1");
  if (scope == "3")
    ability.remedies.emplace_back("set kernel.yama.ptrace_scope=1 in the host's /etc/sysctl.d, and reboot");
  if (is_set_in_status("TracerPid"))
    ability.remedies = {
        "derail is being traced itself: run it outside the debugger, strace or the other derail"};
  if (ability.remedies.empty())
    ability.remedies.emplace_back(
        "look for a denial by SELinux (deny_ptrace) or AppArmor in the kernel's log");
  return ability;
}

Ability namespaces(const char* name, const std::optional<std::string>& cause, const char* gain,
                   const char* loss) {
  Ability ability{name, !cause, cause.value_or(gain), loss};
  if (!cause) return ability;
  Remedies& remedies = ability.remedies =
      in_containers("--security-opt seccomp=unconfined --security-opt apparmor=unconfined",
                    "set securityContext.seccompProfile.type and appArmorProfile.type to Unconfined");
  const auto if_it_is = [&](const char* key, const char* bad, const char* remedy) {
    if (setting(key) == bad) remedies.push_back(fmt::format("as root on the host: sysctl {}", remedy));
  };
  if_it_is("kernel/unprivileged_userns_clone", "0", "kernel.unprivileged_userns_clone=1");
  if_it_is("kernel/apparmor_restrict_unprivileged_userns", "1",
           "kernel.apparmor_restrict_unprivileged_userns=0");
  if_it_is("user/max_user_namespaces", "0", "user.max_user_namespaces=15000");
  if_it_is("user/max_mnt_namespaces", "0", "user.max_mnt_namespaces=15000");
  if_it_is("user/max_net_namespaces", "0", "user.max_net_namespaces=15000");
  if (remedies.empty())
    remedies.emplace_back("run it outside any chroot, where `unshare --user --mount --net true` works");
  return ability;
}

Ability veth_devices(bool has_namespaces) {
  Ability ability = namespaces("veth devices", Network::why_impossible(),
                               "`partition`, `delay` and `reset` work", "network faults are refused");
  if (!ability.works)
    ability.remedies = {has_namespaces ? "as root on the host: modprobe veth"
                                       : "allow network namespaces, as above"};
  return ability;
}

Ability landlock(bool has_mounts) {
  if (has_landlock()) return {"Landlock", true, "it protects your files where there are no mount namespaces"};
  return {
      "Landlock", false, "it needs Linux 6.2",
      has_mounts ? "nothing is lost, since mount namespaces protect your files"
                 : "a job is refused if you have files at its checkpoints' or outputs' paths",
      has_mounts
          ? Remedies()
          : Remedies{"allow mount namespaces, or boot Linux 6.2 or later with landlock in its lsm= list"}};
}

uint64_t free_mebibytes(const Path& folder) {
  struct statvfs status {};
  return statvfs(folder.c_str(), &status) == 0 ? status.f_bavail * status.f_frsize / mebibyte : 0;
}

Ability working_folder() {
  const Path home = folder_for_private_folders();
  const auto cause = why_fails([] {
    const PrivateFolder place;
    const Path& folder = place.path();
    write_file(folder / "probe", "#!/bin/sh\n");
    if (struct statvfs status{}; statvfs(folder.c_str(), &status) == 0 && (status.f_flag & ST_NOEXEC) != 0)
      throw Error("noexec");
  });
  if (cause == "noexec")
    return {"TMPDIR",
            false,
            home.native() + " is mounted noexec",
            "programs and libraries in a job's folder cannot be run",
            {"set TMPDIR to another folder"}};
  return {"TMPDIR",
          !cause,
          cause.value_or(
              fmt::format("jobs run below {}, which has {} MiB free", home.native(), free_mebibytes(home))),
          "no job can be run",
          {"set TMPDIR to a folder that you can write to, with room for a few checkpoints"},
          true};
}

Ability shared_memory() {
  const uint64_t room = free_mebibytes("/dev/shm");
  Remedies remedies = in_containers("--shm-size 2g", "mount an emptyDir with medium: Memory at /dev/shm");
  if (remedies.empty()) remedies.emplace_back("as root: mount -o remount,size=2g /dev/shm");
  return {"/dev/shm", room > 64, fmt::format("{} MiB free", room),
          "a data loader may die of SIGBUS, which is no fault of derail's", remedies};
}

Ability descriptors() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  Remedies remedies =
      in_containers("--ulimit nofile=65536", "raise the limit of the node's container runtime");
  remedies.emplace_back("raise the hard limit, which `ulimit -Hn` shows, in /etc/security/limits.conf");
  return {"descriptors", limit.rlim_max >= descriptors_for_many_tasks,
          fmt::format("at most {}", limit.rlim_max), "jobs of hundreds of tasks are inconclusive", remedies};
}

Ability programs() {
  std::vector<std::string> missing;
  for (const char* name : {"derail-control", "derail-s3", "derail-unpack", "derail-ps", "derail-trainer"}) {
    if (access((programs_folder() / name).c_str(), X_OK) < 0) missing.emplace_back(name);
  }
  return {"programs",
          missing.empty(),
          missing.empty() ? "all are in " + programs_folder().native()
                          : fmt::format("{} lacks {}", programs_folder().native(), join(missing)),
          "`derail ctl`, some formats of checkpoints or ready scenarios do not work",
          {"install a package of derail, or run ./dev build in a checkout"}};
}

}  // namespace

std::optional<std::string> why_tracing_fails() {
  return why_fails([] {
    Pipe pipe = make_pipe();
    ChildProcess child([&] {
      pipe.writer.reset();
      wait_until_closed(pipe.reader.get());
    });
    const int error =
        ptrace(PTRACE_SEIZE, child.pid(), nullptr, PTRACE_O_EXITKILL | PTRACE_O_TRACESECCOMP) < 0 ? errno : 0;
    child.kill();
    child.wait();
    if (error != 0) throw SystemError("use ptrace", "", error);
    Filter({}).install();
  });
}

Machine examine_machine() {
  utsname system{};
  uname(&system);
  const std::string within = container();
  Machine machine{
      fmt::format("Linux {}, {}, as {}{}", system.release, counted(sysconf(_SC_NPROCESSORS_ONLN), "core"),
                  geteuid() == 0 ? "root" : "an ordinary user", within.empty() ? "" : ", in " + within)};
  const Ability mounts = namespaces("mount namespaces", why_namespaces_fail({.mounts = true}),
                                    "trials run side by side, and absolute paths lead into the job's copy",
                                    "trials run one at a time, and a job must save by relative paths");
  const Ability network = namespaces("network namespaces", why_namespaces_fail({.network = true}),
                                     "`network: private` works", "`network: private` is refused");
  machine.abilities = {
      working_folder(),       tracing(),       mounts,        network,   veth_devices(network.works),
      landlock(mounts.works), shared_memory(), descriptors(), programs()};
  return machine;
}

}  // namespace derail
