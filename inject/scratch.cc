#include "derail/inject/scratch.h"

#include "derail/inject/pattern.h"

namespace derail {

bool is_log(const Path& file) {
  static const Pattern log(R"((?i)\.(log|out|jsonl|csv)$|^(logs?|metrics|history|stats)[._-]|tfevents)");
  return log.is_found_in(file.filename().native());
}

bool is_bytecode_cache(std::string_view path) { return path.find("__pycache__") != std::string_view::npos; }

bool is_scratch(const Path& file) {
  static const Pattern unfinished(
      R"((?i)(^|[/._-])(tmp|temp|partial|incomplete|staging)([/._\d-]|$)|(^|/)\.?tmp|\.(part|lock)$|~$)");
  return unfinished.is_found_in(file.native()) || is_log(file);
}

}  // namespace derail
