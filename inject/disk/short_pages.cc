#include "derail/inject/disk/disk_fault.h"
#include "derail/inject/kinds.h"

namespace derail {
namespace {

bool gets_short_pages(const DiskFault& /*active*/, const FileCall& call) {
  return call.request.starts_with("List");
}

FaultResult fire_short_pages(const Fault& fault, const FaultContext& context) {
  context.add_disk_fault({DiskFault::Action::shorten, gets_short_pages, fault});
  return {0, "one entry on each page, " + for_how_long(fault, "until the task ends")};
}

}  // namespace

FaultKind short_pages_kind() {
  return {
      .name = "short-pages",
      .summary =
          "Listings of a bucket have one entry on each page, until `for` is over or the task ends. S3 may "
          "return fewer than were asked for, and never returns more than 1,000.",
      .effect = Effect::delay,
      .options = {"for"},
      .fire = fire_short_pages,
      .needs_file_watch = true,
      .needs_one_machine = true,
      .type = FaultType::short_pages};
}

}  // namespace derail
