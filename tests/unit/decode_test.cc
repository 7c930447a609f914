// The table of system calls. This process stands in for the stopped thread, so pointers lead into it.
#include "derail/supervisor/intercept/decode.h"

#include <gmock/gmock.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <set>

#include "derail/core/descriptor.h"

namespace derail {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::Pair;
using ::testing::UnorderedElementsAre;

constexpr auto working_folder = static_cast<uint64_t>(AT_FDCWD);

uint64_t pointer_to(const void* data) { return reinterpret_cast<uint64_t>(data); }

DecodedCall decoded(int number, const std::array<uint64_t, 6>& arguments) {
  return decode_call(getpid(), {number, arguments});
}

// The argument and the value that each of a call's rules tests.
std::vector<std::pair<unsigned, uint64_t>> conditions_on(int number, const std::vector<TrapRule>& rules) {
  std::vector<std::pair<unsigned, uint64_t>> conditions;
  for (const TrapRule& rule : rules) {
    if (rule.number == number) conditions.emplace_back(rule.argument, rule.value);
  }
  return conditions;
}

TEST(Decode, EveryFormOfOpenHasItsPathAndFlags) {
  const uint64_t name = pointer_to("file");
  constexpr uint64_t flags = O_WRONLY | O_CREAT | O_TRUNC;
  const open_how how{.flags = flags};
  for (const DecodedCall& call :
       {decoded(SYS_open, {name, flags}), decoded(SYS_creat, {name, 0644}),
        decoded(SYS_openat, {working_folder, name, flags}),
        decoded(SYS_openat2, {working_folder, name, pointer_to(&how), sizeof(how)})}) {
    SCOPED_TRACE(call.raw.number);
    EXPECT_EQ(call.kind, CallKind::open);
    EXPECT_EQ(call.flags, flags);
    EXPECT_EQ(call.fd, -1);
    EXPECT_EQ(call.path.resolved(true), std::filesystem::current_path() / "file");
  }
}

TEST(Decode, OnlyARegularNodeIsAnOpen) {
  EXPECT_EQ(decoded(SYS_mknodat, {working_folder, pointer_to("a"), S_IFREG | 0600}).kind, CallKind::open);
  EXPECT_EQ(decoded(SYS_mknod, {pointer_to("a"), S_IFIFO | 0600}).kind, CallKind::make_pipe);
  EXPECT_EQ(decoded(SYS_mknod, {pointer_to("a"), S_IFCHR | 0600}).kind, CallKind::other);
}

TEST(Decode, AWriteSaysWhereItGoes) {
  const DecodedCall plain = decoded(SYS_write, {3, 0x1000, 20, 77});
  EXPECT_EQ(std::tuple(plain.fd, plain.address, plain.length, plain.length_argument),
            std::tuple(3, 0x1000U, 20U, 2));
  EXPECT_EQ(plain.offset, std::nullopt);
  EXPECT_EQ(decoded(SYS_pwrite64, {3, 0x1000, 20, 0}).offset, 0U);

  const DecodedCall gathered = decoded(SYS_pwritev2, {3, 0x1000, 2, UINT64_MAX, 0, 4});
  EXPECT_TRUE(gathered.has_iovecs);
  EXPECT_EQ(gathered.offset, std::nullopt);
  EXPECT_EQ(gathered.flags, 4U);

  const uint64_t offset = 512;
  const DecodedCall spliced = decoded(SYS_splice, {5, 0, 6, pointer_to(&offset), 100});
  EXPECT_EQ(std::tuple(spliced.fd, spliced.address, spliced.length_argument), std::tuple(6, 0U, 4));
  EXPECT_EQ(spliced.offset, offset);
  EXPECT_TRUE(spliced.may_block);
  EXPECT_EQ(decoded(SYS_fallocate, {3, 0, 0, 4096}).length_argument, -1) << "it cannot be torn";
}

TEST(Decode, EachPathIsRelativeToItsOwnBase) {
  const ScopedFd proc = open_file("/proc", O_PATH);
  const auto base = static_cast<uint64_t>(proc.get());
  const DecodedCall renamed =
      decoded(SYS_renameat, {base, pointer_to("old/"), working_folder, pointer_to("/new"), 1});
  EXPECT_EQ(renamed.path.resolved(false), "/proc/old");
  EXPECT_EQ(renamed.destination.resolved(false), "/new");
  EXPECT_EQ(renamed.flags, 0U) << "only renameat2 has any";
  EXPECT_EQ(decoded(SYS_symlinkat, {pointer_to("target"), base, pointer_to("link")}).path.resolved(false),
            "/proc/link");
  EXPECT_EQ(decoded(SYS_fchmod, {base, 0700}).path.resolved(true), "/proc");
  EXPECT_EQ(decoded(SYS_mkdir, {pointer_to("/proc/missing/new")}).path.resolved(false), "");

  const open_how in_root{.resolve = RESOLVE_IN_ROOT};
  EXPECT_EQ(decoded(SYS_openat2, {base, pointer_to("/../stat"), pointer_to(&in_root)}).path.resolved(true),
            "/proc/stat");
}

TEST(Decode, APathIsReadWhenItIsFirstAskedForAndOnlyThen) {
  std::string name = "/a";
  const DecodedCall call = decoded(SYS_unlink, {pointer_to(name.c_str())});
  name[1] = 'b';
  EXPECT_EQ(call.path.spelling(), "/b");
  name[1] = 'c';
  EXPECT_EQ(call.path.resolved(false), "/b");
}

TEST(Decode, BadPointersAndUnknownCallsAreHarmless) {
  EXPECT_EQ(decoded(SYS_open, {1, O_RDONLY}).path.text(), "");
  EXPECT_EQ(decoded(SYS_openat2, {working_folder, 1, 1}).flags, 0U);
  EXPECT_EQ(decoded(SYS_splice, {5, 0, 6, 1, 100}).offset, std::nullopt);
  EXPECT_EQ(decoded(SYS_getpid, {}).kind, CallKind::other);
}

TEST(TrapRules, AWatchStopsOnlyTheCallsThatItNeeds) {
  std::set<int> numbers;
  for (const TrapRule& rule : trap_rules(for_shared_memory)) numbers.insert(rule.number);
  EXPECT_THAT(numbers, UnorderedElementsAre(SYS_open, SYS_openat, SYS_creat, SYS_shmget));
  for (const int number : {SYS_write, SYS_writev, SYS_read, SYS_close})
    EXPECT_THAT(conditions_on(number, trap_rules(~unsigned{for_closes})), IsEmpty()) << number;
  EXPECT_THAT(conditions_on(SYS_close, trap_rules(for_closes)), ElementsAre(Pair(0, 0)));
  EXPECT_THAT(conditions_on(SYS_connect, trap_rules(for_files)), IsEmpty());
  EXPECT_THAT(conditions_on(SYS_fsync, trap_rules(for_guard)), IsEmpty());
}

TEST(TrapRules, TestTheArgumentThatHoldsTheFlagsOrTheCommand) {
  const std::vector<TrapRule> rules = trap_rules(for_files, {O_CREAT});
  EXPECT_THAT(conditions_on(SYS_open, rules), ElementsAre(Pair(1, O_CREAT)));
  EXPECT_THAT(conditions_on(SYS_openat, rules), ElementsAre(Pair(2, O_CREAT)));
  EXPECT_THAT(conditions_on(SYS_openat2, rules), ElementsAre(Pair(0, 0))) << "a filter cannot read its flags";
  EXPECT_THAT(conditions_on(SYS_fcntl, rules), ElementsAre(Pair(1, F_DUPFD), Pair(1, F_DUPFD_CLOEXEC)));
}

}  // namespace
}  // namespace derail
