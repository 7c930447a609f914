#include "derail/supervisor/stack/names.h"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

namespace derail {
namespace {

std::string_view without_parameters(std::string_view signature) {
  const size_t close = signature.rfind(')');
  if (close == std::string_view::npos || signature.find("::", close) != std::string_view::npos)
    return signature;
  int depth = 0;
  for (size_t index = close + 1; index-- > 0;) {
    depth += signature[index] == ')' ? 1 : signature[index] == '(' ? -1 : 0;
    if (depth == 0) return signature.substr(0, index);
  }
  return signature;
}

// Only the names of templates come with a return type. It ends at the last space outside all brackets.
std::string_view without_return_type(std::string_view name) {
  if (!name.ends_with('>')) return name;
  size_t start = 0;
  int depth = 0;
  for (size_t index = 0; index < name.size(); ++index) {
    if (depth == 0 && name.substr(index).starts_with("operator")) break;
    if (name[index] == '<' || name[index] == '(' || name[index] == '{') ++depth;
    if (name[index] == '>' || name[index] == ')' || name[index] == '}') --depth;
    if (name[index] == ' ' && depth == 0 && !name.substr(index).starts_with(" const::")) start = index + 1;
  }
  return name.substr(start);
}

}  // namespace

void name_frame(Frame& frame, std::string_view symbol) {
  frame.function = symbol.substr(0, symbol.find('@'));
  frame.signature.clear();
  // A dot alone is no suffix: in Go it follows the package.
  for (const char* suffix :
       {".cold", ".part.", ".isra.", ".constprop.", ".lto_priv.", ".localalias", ".llvm."}) {
    frame.function.resize(std::min(frame.function.size(), frame.function.find(suffix)));
  }
  if (!frame.function.starts_with("_Z")) return;
  const std::unique_ptr<char, decltype(&std::free)> demangled(
      abi::__cxa_demangle(frame.function.c_str(), nullptr, nullptr, nullptr), std::free);
  if (!demangled) return;
  frame.signature = demangled.get();
  frame.function = without_return_type(without_parameters(frame.signature));
  for (size_t tag = 0; (tag = frame.function.find("[abi:")) != std::string::npos;) {
    frame.function.erase(tag, std::min(frame.function.find(']', tag), frame.function.size()) - tag + 1);
  }
}

}  // namespace derail
