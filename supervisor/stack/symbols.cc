#include "derail/supervisor/stack/symbols.h"

#include <dwarf.h>
#include <elfutils/libdwfl.h>

#include <algorithm>
#include <cstring>
#include <future>
#include <tuple>

#include "derail/supervisor/stack/names.h"

namespace derail {
namespace {

const char* text_of(Dwarf_Die* die, unsigned name) {
  Dwarf_Attribute attribute;
  return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

Dwarf_Word number_of(Dwarf_Die* die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word value = 0;
  dwarf_formudata(dwarf_attr(die, name, &attribute), &value);
  return value;
}

void name_from_die(Frame& frame, Dwarf_Die* die) {
  for (const unsigned attribute : {DW_AT_linkage_name, DW_AT_MIPS_linkage_name, DW_AT_name}) {
    if (const char* name = text_of(die, attribute)) return name_frame(frame, name);
  }
}

void locate(Frame& frame, Dwarf_Die* unit, const char* file, int line) {
  const char* folder = text_of(unit, DW_AT_comp_dir);
  const Path base = folder != nullptr && folder[0] == '/' ? folder : "";
  frame.file = file != nullptr ? (base / file).lexically_normal().native() : "";
  frame.line = line;
}

// Appends the functions around `address`, outermost first. dwarf_getscopes would stop at the first inlined
// one, and overlook functions that are nested in namespaces or in other functions.
bool find_functions(Dwarf_Die* parent, Dwarf_Addr address, std::vector<Dwarf_Die>& functions,
                    bool search_locals) {
  Dwarf_Die die;
  for (int status = dwarf_child(parent, &die); status == 0; status = dwarf_siblingof(&die, &die)) {
    const int tag = dwarf_tag(&die);
    const bool is_function = tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine;
    if ((is_function || tag == DW_TAG_lexical_block) && dwarf_haspc(&die, address) > 0) {
      if (is_function) functions.push_back(die);
      return find_functions(&die, address, functions, false) || !functions.empty();
    }
    const bool may_hold_code = search_locals || tag == DW_TAG_namespace || tag == DW_TAG_module;
    if (may_hold_code && find_functions(&die, address, functions, search_locals)) return true;
  }
  return false;
}

constexpr Dwfl_Callbacks callbacks = {dwfl_build_id_find_elf, dwfl_standard_find_debuginfo,
                                      dwfl_offline_section_address, nullptr};

}  // namespace

class Symbolizer::File {
 public:
  explicit File(const Module& module) : name_(module.name), session_(dwfl_begin(&callbacks), dwfl_end) {
    if (!session_ || module.file.empty()) return;
    module_ = dwfl_report_elf(session_.get(), name_.c_str(), module.file.c_str(), -1, 0, true);
    dwfl_report_end(session_.get(), nullptr, nullptr);
    for (int index = 1, count = dwfl_module_getsymtab(module_); index < count; ++index) {
      GElf_Sym symbol;
      GElf_Addr start = 0;
      const char* name = dwfl_module_getsym_info(module_, index, &symbol, &start, nullptr, nullptr, nullptr);
      if (name == nullptr || symbol.st_shndx == SHN_UNDEF || GELF_ST_TYPE(symbol.st_info) == STT_TLS)
        continue;
      symbols_.push_back({start, symbol.st_size, name, GELF_ST_BIND(symbol.st_info) == STB_LOCAL});
    }
  }

  const std::vector<Frame>& frames_at(uint64_t address) {
    const auto [entry, is_new] = known_.try_emplace(address);
    if (is_new) entry->second = look_up(address);
    return entry->second;
  }

  std::optional<uint64_t> address_of(std::string_view name) const {
    const auto found = std::ranges::find_if(
        symbols_, [&](const Symbol& symbol) { return symbol.name[0] == name[0] && symbol.name == name; });
    return found != symbols_.end() ? std::optional(found->start) : std::nullopt;
  }

 private:
  struct Symbol {
    uint64_t start;
    uint64_t size;
    const char* name;
    bool is_local;
  };

  // Of several names for one function, the public one: "free" rather than "__GI___libc_free" or "cfree".
  const char* symbol_at(uint64_t address) const {
    const auto rank = [](const Symbol& symbol) {
      return std::tuple(symbol.is_local, std::strspn(symbol.name, "_"), std::strcspn(symbol.name, "@"));
    };
    const Symbol* best = nullptr;
    for (const Symbol& symbol : symbols_) {
      if (address - symbol.start < symbol.size && (best == nullptr || rank(symbol) < rank(*best)))
        best = &symbol;
    }
    return best != nullptr ? best->name : nullptr;
  }

  // Clang writes no table of units by address, and libdw then finds none or a wrong one.
  Dwarf_Die* unit_at(uint64_t address, Dwarf_Addr& bias) const {
    Dwarf_Die* unit = dwfl_module_addrdie(module_, address, &bias);
    if (unit != nullptr && dwarf_haspc(unit, address - bias) > 0) return unit;
    for (unit = nullptr; (unit = dwfl_module_nextcu(module_, unit, &bias)) != nullptr;) {
      if (dwarf_haspc(unit, address - bias) > 0) break;
    }
    return unit;
  }

  std::vector<Frame> look_up(uint64_t address) const {
    const Frame blank{.module = name_, .offset = address};
    std::vector<Frame> frames = {blank};
    if (module_ == nullptr) return frames;
    Dwarf_Addr bias = 0;
    if (Dwarf_Die* unit = unit_at(address, bias)) {
      if (Dwarf_Line* line = dwarf_getsrc_die(unit, address - bias)) {
        int number = 0;
        dwarf_lineno(line, &number);
        locate(frames.back(), unit, dwarf_linesrc(line, nullptr, nullptr), number);
      }
      std::vector<Dwarf_Die> functions;
      if (!find_functions(unit, address - bias, functions, false))
        find_functions(unit, address - bias, functions, true);
      Dwarf_Files* files = nullptr;
      dwarf_getsrcfiles(unit, &files, nullptr);
      for (auto function = functions.rbegin(); function != functions.rend(); ++function) {
        name_from_die(frames.back(), &*function);
        if (dwarf_tag(&*function) != DW_TAG_inlined_subroutine) break;
        frames.back().inlined = true;
        locate(frames.emplace_back(blank), unit,
               dwarf_filesrc(files, number_of(&*function, DW_AT_call_file), nullptr, nullptr),
               static_cast<int>(number_of(&*function, DW_AT_call_line)));
      }
    }
    if (const char* symbol = symbol_at(address)) name_frame(frames.back(), symbol);
    return frames;
  }

  std::string name_;
  std::unique_ptr<Dwfl, decltype(&dwfl_end)> session_;
  Dwfl_Module* module_ = nullptr;
  std::vector<Symbol> symbols_;  // Unsorted: a few scans cost less than sorting a large library's.
  std::map<uint64_t, std::vector<Frame>> known_;
};

Symbolizer::Symbolizer() = default;
Symbolizer::~Symbolizer() = default;

Symbolizer::File& Symbolizer::file_of(const Module& module) {
  std::unique_ptr<File>& file = files_[{module.name, module.inode}];
  if (!file) file = std::make_unique<File>(module);
  return *file;
}

void Symbolizer::prepare(const std::map<const Module*, std::vector<uint64_t>>& addresses) {
  dwfl_end(dwfl_begin(&callbacks));  // Before the threads, since it sets libelf up.
  std::vector<std::future<void>> jobs;
  for (const auto& entry : addresses) {
    const auto [file, is_new] = files_.try_emplace({entry.first->name, entry.first->inode});
    if (!is_new) continue;
    jobs.push_back(std::async(std::launch::async | std::launch::deferred, [&entry, &slot = file->second] {
      slot = std::make_unique<File>(*entry.first);
      for (const uint64_t address : entry.second) slot->frames_at(address - entry.first->bias);
    }));
  }
  for (std::future<void>& job : jobs) job.get();
}

std::optional<uint64_t> Symbolizer::address_of(const Module& module, std::string_view symbol) {
  const auto address = file_of(module).address_of(symbol);
  return address ? std::optional(*address + module.bias) : std::nullopt;
}

std::vector<Frame> Symbolizer::frames_at(const Module& module, uint64_t address) {
  return file_of(module).frames_at(address - module.bias);
}

}  // namespace derail
