#include "derail/supervisor/sandbox/mirror.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <deque>

#include "derail/core/descriptor.h"
#include "derail/core/error.h"

namespace derail {
namespace fs = std::filesystem;
namespace {

constexpr off_t largest_copied_file = off_t{16} << 20;
constexpr size_t largest_copied_folder = 5000;
constexpr off_t byte_budget = off_t{512} << 20;
constexpr size_t entry_budget = 20000;

bool is_installation(const Path& folder) {
  return folder.filename() == ".git" || folder.filename() == "node_modules" ||
         is_present(folder / "pyvenv.cfg") || is_present(folder / "conda-meta");
}

// Nothing if the folder cannot be read or has more than `limit` entries.
std::optional<std::vector<Path>> names_in(const Path& folder, size_t limit) {
  std::vector<Path> names;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    if (names.size() == limit) return std::nullopt;
    names.push_back(entry->path().filename());
  }
  if (error) return std::nullopt;
  std::sort(names.begin(), names.end());
  return names;
}

class Mirror {
 public:
  Mirror(const MirrorPlan& plan, EarlierCopy& earlier) : plan_(plan), earlier_(earlier) {}

  // Breadth first, so that if the budget runs out, it does so far from the job's own files.
  MirrorResult run() {
    for (folders_ = {""}; !folders_.empty(); folders_.pop_front()) add_folder(folders_.front());
    result_.copied_bytes = bytes_;
    return result_;
  }

 private:
  bool leads_to_left_out(const Path& name) const {
    return name.empty() ||
           std::ranges::any_of(plan_.left_out, [&](const Path& path) { return is_within(path, name); });
  }

  bool is_affordable(off_t bytes) {
    const bool affordable = entries_ < entry_budget && bytes_ + bytes <= byte_budget;
    result_.over_budget = result_.over_budget || !affordable;
    return affordable;
  }

  void link(const Path& name) {
    make_link(plan_.link_base / name, name);
    result_.has_links = true;
  }

  void make_link(const Path& target, const Path& name) const {
    checked(symlink(target.c_str(), (plan_.destination / name).c_str()), "link",
            (plan_.destination / name).native());
  }

  void add_folder(const Path& folder) {
    const Path from = plan_.source / folder;
    const bool must_be_real = leads_to_left_out(folder);
    if (!must_be_real && (is_installation(from) || !is_affordable(0))) return link(folder);
    const auto names = names_in(from, must_be_real ? SIZE_MAX : largest_copied_folder);
    if (!names && must_be_real) throw InputError("cannot read the folder " + from.native());
    if (!names) return link(folder);
    checked(mkdir((plan_.destination / folder).c_str(), 0777), "make the folder",
            (plan_.destination / folder).native());
    earlier_.enter(folder, plan_.destination / folder);
    for (const Path& name : *names) add_entry(folder / name);
  }

  void add_entry(const Path& name) {
    const Path from = plan_.source / name;
    struct stat status {};
    // The workspace of another run that spans nodes.
    if (name.filename().native().starts_with(".derail-") && !leads_to_left_out(name)) return;
    if (plan_.left_out.contains(name) || lstat(from.c_str(), &status) < 0) return;
    ++entries_;
    std::error_code error;
    if (S_ISDIR(status.st_mode) || (leads_to_left_out(name) && fs::is_directory(from, error))) {
      folders_.push_back(name);
    } else if (S_ISLNK(status.st_mode)) {
      copy_link(name);
    } else if (!S_ISREG(status.st_mode) || !copy_file(name, status)) {
      link(name);
    }
  }

  // A link into the source must lead into the copy, and any other to where it led before.
  void copy_link(const Path& name) const {
    std::error_code error;
    const Path from = plan_.source / name;
    const Path target = normalized(fs::canonical(from.parent_path(), error) / fs::read_symlink(from, error));
    make_link(is_within(target, plan_.source) ? target.lexically_relative(from.parent_path()) : target, name);
  }

  bool copy_file(const Path& name, const struct stat& status) {
    const Path to = plan_.destination / name;
    if (!is_affordable(0)) return false;
    // A clone is as cheap, and does not count against the budget.
    if (has_failed_to_clone_ && status.st_size <= largest_copied_file &&
        bytes_ + status.st_size <= byte_budget && earlier_.move_if_unchanged(name, status, to)) {
      bytes_ += status.st_size;
      return true;
    }
    const ScopedFd in(open((plan_.source / name).c_str(), O_RDONLY | O_CLOEXEC));
    if (!in) return false;
    const ScopedFd out = open_file(to, O_WRONLY | O_CREAT | O_EXCL, 0600);
    if (ioctl(out.get(), FICLONE, in.get()) < 0) {
      has_failed_to_clone_ = true;
      if (status.st_size > largest_copied_file || !is_affordable(status.st_size)) {
        unlink(to.c_str());
        return false;
      }
      while (checked(sendfile(out.get(), in.get(), nullptr, largest_copied_file), "copy to", to.native()) > 0)
        continue;
      bytes_ += status.st_size;
    }
    // Python's bytecode caches and make both go by the time of modification.
    const std::array<timespec, 2> times = {status.st_atim, status.st_mtim};
    fchmod(out.get(), mode_of_copy(status.st_mode));
    futimens(out.get(), times.data());
    return true;
  }

  const MirrorPlan& plan_;
  EarlierCopy& earlier_;
  bool has_failed_to_clone_ = false;
  MirrorResult result_;
  std::deque<Path> folders_;
  off_t bytes_ = 0;
  size_t entries_ = 0;
};

}  // namespace

MirrorResult mirror(const MirrorPlan& plan, EarlierCopy& earlier) { return Mirror(plan, earlier).run(); }

}  // namespace derail
