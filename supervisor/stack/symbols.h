// From an address to functions, files and lines, with libdw. What a file does not say stays unnamed: the
// nearest symbol of a stripped library is usually the wrong one.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "derail/core/stack.h"
#include "derail/supervisor/stack/address_space.h"

namespace derail {

// Remembers files and addresses, so that many processes of one program cost little more than one.
class Symbolizer {
 public:
  Symbolizer();
  ~Symbolizer();

  // Looks addresses up ahead of `frames_at`, each module on a thread of its own. Reading the debug
  // information of a few large modules is most of the cost of a stack.
  void prepare(const std::map<const Module*, std::vector<uint64_t>>& addresses);

  // The inlined functions at `address`, innermost first, and then the function that holds them.
  std::vector<Frame> frames_at(const Module& module, uint64_t address);

  std::optional<uint64_t> address_of(const Module& module, std::string_view symbol);

 private:
  class File;

  File& file_of(const Module& module);

  std::map<std::pair<std::string, uint64_t>, std::unique_ptr<File>> files_;
};

}  // namespace derail
