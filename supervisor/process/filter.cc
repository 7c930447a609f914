#include "derail/supervisor/process/filter.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <memory>

#include "derail/core/descriptor.h"
#include "derail/core/error.h"

namespace derail {

Filter::Filter(const std::vector<TrapRule>& rules) {
  const std::unique_ptr<void, void (*)(void*)> context(seccomp_init(SCMP_ACT_ALLOW), seccomp_release);
  seccomp_attr_set(context.get(), SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ALLOW);
  for (const TrapRule& rule : rules) {
    const scmp_arg_cmp test{rule.argument, SCMP_CMP_MASKED_EQ, rule.mask, rule.value};
    seccomp_rule_add_array(context.get(), SCMP_ACT_TRACE(0), rule.number, rule.mask != 0 ? 1 : 0, &test);
  }
  const ScopedFd file(checked(memfd_create("filter", MFD_CLOEXEC), "compile a filter"));
  if (const int error = seccomp_export_bpf(context.get(), file.get()); error < 0)
    throw SystemError("compile a filter", "", -error);
  code_.resize(lseek(file.get(), 0, SEEK_END));
  read_at(file.get(), code_, 0, "a filter");
}

void Filter::install() const {
  const sock_fprog program{static_cast<uint16_t>(code_.size() / sizeof(sock_filter)),
                           reinterpret_cast<sock_filter*>(const_cast<char*>(code_.data()))};
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  // The flag keeps the kernel from slowing the job down with mitigations.
  checked(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW, &program),
          "trap system calls (try --no-trace)");
}

}  // namespace derail
