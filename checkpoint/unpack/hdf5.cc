// An HDF5 file as its groups, datasets and attributes. Free space, times and how a dataset is stored are left
// out.
#include <algorithm>
#include <functional>

extern "C" {
#include <liblzf/lzf.h>
}

#include "derail/checkpoint/unpack/hdf5_values.h"
#include "derail/checkpoint/unpack/unpackers.h"

namespace derail::formats {
namespace {

using Id = ScopedHdf5Id;

constexpr size_t most_levels = 200;
constexpr size_t longest_link = size_t{1} << 16;
constexpr size_t chunk_cache_slots = 20'011;
constexpr size_t chunk_cache_bytes = size_t{512} << 20;
constexpr H5Z_filter_t lzf_filter = 32000;

// h5py's filter. Its third setting, if it has one, is the size of a chunk.
size_t decompress_lzf(unsigned flags, size_t count, const unsigned* settings, size_t size, size_t* capacity,
                      void** buffer) {
  constexpr size_t most_growth = 100;
  const size_t room = count >= 3 && settings[2] > 0 ? settings[2] : most_growth * size;
  void* plain =
      (flags & H5Z_FLAG_REVERSE) != 0 && room <= UINT32_MAX ? H5allocate_memory(room, false) : nullptr;
  const size_t made = plain != nullptr ? lzf_decompress(*buffer, size, plain, room) : 0;
  if (made > 0) {
    std::swap(plain, *buffer);
    *capacity = room;
  }
  H5free_memory(plain);
  return made;
}

bool is_error_about_a_version() {
  bool is_found = false;
  const auto look = [](unsigned, const H5E_error2_t* error, void* found) {
    if (error->desc != nullptr && std::string_view(error->desc).find("version") != std::string_view::npos)
      *static_cast<bool*>(found) = true;
    return 0;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, look, &is_found);
  return is_found;
}

// What cannot be read does not keep the rest of the file from being compared.
Tree or_unknown(const std::function<Tree()>& read) {
  try {
    return read();
  } catch (const Unsupported& error) {
    return std::move(Tree().extension(UnpackerExtension::unknown, error.what()));
  }
}

class Hdf5Reader {
 public:
  explicit Hdf5Reader(Output& output) : output_(output) {}

  Tree read_object(hid_t parent, const std::string& name) {
    const Id object(H5Oopen(parent, name.c_str(), H5P_DEFAULT));
    std::vector<std::string> attributes;
    const auto collect = [](hid_t, const char* attribute, const H5A_info_t*, void* list) {
      static_cast<std::vector<std::string>*>(list)->emplace_back(attribute);
      return 0;
    };
    hdf5_checked(H5Aiterate2(*object, H5_INDEX_NAME, H5_ITER_INC, nullptr, collect, &attributes));
    Tree tree;
    tree.map(1 + attributes.size()).extension(UnpackerExtension::content, "");
    const H5I_type_t kind = H5Iget_type(*object);
    tree.append(or_unknown([&] {
      if (kind == H5I_GROUP) return read_group(*object);
      return kind == H5I_DATASET ? read_hdf5_dataset(*object, name, output_)
                                 : std::move(Tree().text("a named type"));
    }));
    for (const std::string& key : attributes) {
      tree.extension(UnpackerExtension::attribute, key).append(or_unknown([&] {
        return read_hdf5_attribute(*Id(H5Aopen(*object, key.c_str(), H5P_DEFAULT)), key, output_);
      }));
    }
    return tree;
  }

 private:
  Tree read_group(hid_t group) {
    std::vector<std::pair<std::string, H5L_info_t>> links;
    const auto collect = [](hid_t, const char* name, const H5L_info_t* link, void* list) {
      static_cast<decltype(links)*>(list)->emplace_back(name, *link);
      return 0;
    };
    hdf5_checked(H5Literate(group, H5_INDEX_NAME, H5_ITER_INC, nullptr, collect, &links));
    Tree tree;
    tree.map(links.size());
    for (const auto& link : links)
      tree.text(link.first).append(or_unknown([&] { return follow(group, link.first, link.second); }));
    return tree;
  }

  Tree follow(hid_t group, const std::string& name, const H5L_info_t& link) {
    if (link.type != H5L_TYPE_HARD) {
      // Another file is never opened.
      std::string target(std::min(link.u.val_size, longest_link), '\0');
      hdf5_checked(H5Lget_val(group, name.c_str(), target.data(), target.size(), H5P_DEFAULT));
      return std::move(Tree().text("a link to " + target));
    }
    const std::string identity(reinterpret_cast<const char*>(&link.u), sizeof(haddr_t));
    if (const auto outer = std::find(path_.begin(), path_.end(), identity); outer != path_.end())
      return std::move(Tree().text("the group " + std::to_string(path_.end() - outer) + " levels up"));
    if (2 * path_.size() > most_levels) throw TooLarge("its groups are nested more than 100 deep");
    path_.push_back(identity);
    Tree tree = or_unknown([&] { return read_object(group, name); });
    path_.pop_back();
    return tree;
  }

  Output& output_;
  std::vector<std::string> path_;
};

}  // namespace

void unpack_hdf5(Output& output) {
  setenv("HDF5_USE_FILE_LOCKING", "FALSE", 1);
  H5PLset_loading_state(0);
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  const H5Z_class2_t lzf{H5Z_CLASS_T_VERS, lzf_filter, 0, 1, "lzf", nullptr, nullptr, decompress_lzf};
  hdf5_checked(H5Zregister(&lzf));
  const Id access(H5Pcreate(H5P_FILE_ACCESS));
  H5Pset_cache(*access, 0, chunk_cache_slots, chunk_cache_bytes, 1);  // A slab may cross many chunks.
  H5Pset_fapl_stdio(*access);  // The default driver looks for the file's real name, and it may have none.
  const hid_t file = H5Fopen("/proc/self/fd/0", H5F_ACC_RDONLY, *access);
  if (file < 0 && is_error_about_a_version())
    throw Unsupported("it is in a newer version of HDF5 than derail's library");
  if (file < 0) throw Damaged("as HDF5, it is damaged");
  const ssize_t end = hdf5_checked(H5Fget_file_image(file, nullptr, 0));
  output.finish(Hdf5Reader(output).read_object(file, "."), end);
}

}  // namespace derail::formats
