#include "derail/inject/scratch.h"

#include "derail/inject/pattern.h"

namespace derail {

bool is_scratch(const Path& file) {
  static const Pattern unfinished(
      R"((?i)(^|[/._-])(tmp|temp|partial|incomplete|staging)([/._\d-]|$)|(^|/)\.?tmp)");
  static const Pattern no_checkpoint(
      R"((?i)\.(part|lock|log|out|jsonl|csv)$|^(logs?|metrics|history|stats)[._-]|tfevents|~$)");
  return unfinished.is_found_in(file.native()) || no_checkpoint.is_found_in(file.filename().native());
}

}  // namespace derail
