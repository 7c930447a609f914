#include "derail/checkpoint/formats/array.h"

#include <algorithm>
#include <cstring>

#include "derail/checkpoint/formats/errors.h"

namespace derail::formats {
namespace {

// A source whose reads must begin and end between elements. Others are widened.
class ElementSource : public ByteSource {
 public:
  explicit ElementSource(size_t width) : width_(width) {}

  void read(uint64_t offset, std::span<char> out) final {
    const size_t lead = offset % width_;
    if (lead == 0 && out.size() % width_ == 0) return read_elements(offset / width_, out);
    std::string whole((lead + out.size() + width_ - 1) / width_ * width_, '\0');
    read_elements(offset / width_, whole);
    whole.copy(out.data(), out.size(), lead);
  }

 protected:
  size_t width() const { return width_; }

 private:
  virtual void read_elements(uint64_t first, std::span<char> out) = 0;

  size_t width_;
};

Shape index_of(uint64_t element, const Shape& shape) {
  Shape index(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; element /= shape[axis])
    index[axis] = static_cast<int64_t>(element % shape[axis]);
  return index;
}

class StridedSource : public ElementSource {
 public:
  StridedSource(size_t width, Shape shape, Shape strides, Bytes storage)
      : ElementSource(width),
        shape_(std::move(shape)),
        strides_(std::move(strides)),
        storage_(std::move(storage)) {}

  void release() override {
    mapped_.reset();
    storage_.release();
  }

 private:
  void read_elements(uint64_t first, std::span<char> out) override {
    if (!mapped_) mapped_ = storage_.map();
    Shape index = index_of(first, shape_);
    uint64_t place = 0;
    for (size_t axis = 0; axis < shape_.size(); ++axis) place += index[axis] * strides_[axis];
    for (size_t at = 0; at < out.size(); at += width()) {
      std::memcpy(&out[at], mapped_.get() + place, width());
      for (size_t axis = shape_.size(); axis-- > 0;) {
        if (++index[axis] < shape_[axis]) {
          place += strides_[axis];
          break;
        }
        place -= (shape_[axis] - 1) * strides_[axis];
        index[axis] = 0;
      }
    }
  }

  Shape shape_;
  Shape strides_;
  Bytes storage_;
  std::shared_ptr<const char> mapped_;
};

class SwappedSource : public ElementSource {
 public:
  SwappedSource(Bytes bytes, size_t width) : ElementSource(width), bytes_(std::move(bytes)) {}

  void release() override { bytes_.release(); }

 private:
  void read_elements(uint64_t first, std::span<char> out) override {
    bytes_.read(first * width(), out);
    for (size_t at = 0; at < out.size(); at += width()) std::reverse(&out[at], &out[at] + width());
  }

  Bytes bytes_;
};

class JoinedSource : public ElementSource {
 public:
  JoinedSource(Shape shape, std::vector<Shard> shards)
      : ElementSource(shards[0].array.dtype.width), shape_(std::move(shape)), shards_(std::move(shards)) {}

  void release() override {
    for (const Shard& shard : shards_) shard.array.bytes.release();
  }

 private:
  bool holds(const Shard& shard, const Shape& index) const {
    for (size_t axis = 0; axis < shape_.size(); ++axis) {
      const int64_t within = index[axis] - shard.offsets[axis];
      if (within < 0 || within >= shard.array.shape[axis]) return false;
    }
    return true;
  }

  // The next shard is most often the last one, or the one after it.
  const Shard& shard_at(const Shape& index) {
    for (size_t tries = 0; tries < shards_.size(); ++tries, last_ = (last_ + 1) % shards_.size()) {
      if (holds(shards_[last_], index)) return shards_[last_];
    }
    throw Damaged("the shards of a tensor leave a hole");
  }

  void read_elements(uint64_t first, std::span<char> out) override {
    while (!out.empty()) {
      const Shape index = index_of(first, shape_);
      const Shard& shard = shard_at(index);
      uint64_t place = 0;
      uint64_t stride = 1;
      uint64_t run = 0;  // The elements from here on that lie in a row in both the shard and the whole.
      bool are_rows_whole = true;
      for (size_t axis = shape_.size(); axis-- > 0;) {
        place += (index[axis] - shard.offsets[axis]) * stride;
        stride *= shard.array.shape[axis];
        if (are_rows_whole) run = stride - place;
        are_rows_whole = are_rows_whole && shard.array.shape[axis] == shape_[axis];
      }
      const size_t size = std::min<uint64_t>(out.size(), run * width());
      shard.array.bytes.read(place * width(), out.first(size));
      if (place * width() + size == shard.array.bytes.size()) shard.array.bytes.release();
      out = out.subspan(size);
      first += size / width();
    }
  }

  Shape shape_;
  std::vector<Shard> shards_;
  size_t last_ = 0;
};

void check_fits(const Shard& shard, const Shape& shape) {
  bool fits = shard.offsets.size() == shape.size() && shard.array.shape.size() == shape.size();
  for (size_t axis = 0; fits && axis < shape.size(); ++axis)
    fits = shard.offsets[axis] >= 0 && shard.array.shape[axis] <= shape[axis] - shard.offsets[axis];
  if (!fits) throw Damaged("a shard lies outside its tensor");
}

}  // namespace

uint64_t size_in_bytes(size_t width, const Shape& shape) {
  if (shape.size() > most_dimensions) throw TooLarge("an array has too many dimensions");
  int64_t bytes = 1;
  bool is_valid = !__builtin_mul_overflow(width, 1, &bytes);
  for (const int64_t length : shape)
    is_valid =
        is_valid && length >= 0 && !__builtin_mul_overflow(bytes, std::max<int64_t>(length, 1), &bytes);
  if (!is_valid) throw Damaged("an array has an invalid shape");
  return std::count(shape.begin(), shape.end(), 0) > 0 ? 0 : bytes;
}

Array dense_array(Dtype dtype, Shape shape, Bytes bytes) {
  if (size_in_bytes(dtype.width, shape) != bytes.size())
    throw Damaged("an array's size does not fit its shape");
  return {std::move(dtype), std::move(shape), std::move(bytes)};
}

Array strided_array(Dtype dtype, Shape shape, const Shape& strides, const Bytes& storage) {
  const uint64_t size = size_in_bytes(dtype.width, shape);
  if (shape.size() != strides.size()) throw Damaged("an array has an invalid shape");
  if (size == 0) return {std::move(dtype), std::move(shape), {}};
  const Shape dense = row_major_strides(dtype.width, shape);
  bool is_dense = true;
  uint64_t extent = dtype.width;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    uint64_t reach = 0;
    if (__builtin_mul_overflow(shape[axis] - 1, strides[axis], &reach) ||
        __builtin_add_overflow(extent, reach, &extent))
      throw Damaged("an array reaches beyond its storage");
    is_dense = is_dense && (shape[axis] == 1 || strides[axis] == dense[axis]);
  }
  if (extent > storage.size()) throw Damaged("an array reaches beyond its storage");
  Bytes bytes = storage.slice(0, extent);
  if (!is_dense) bytes = {std::make_shared<StridedSource>(dtype.width, shape, strides, bytes), size};
  return {std::move(dtype), std::move(shape), std::move(bytes)};
}

Shape column_major_strides(size_t width, const Shape& shape) {
  size_in_bytes(width, shape);
  Shape strides;
  for (auto stride = static_cast<int64_t>(width); const int64_t length : shape) {
    strides.push_back(stride);
    stride *= length;
  }
  return strides;
}

Shape row_major_strides(size_t width, const Shape& shape) {
  const Shape strides = column_major_strides(width, {shape.rbegin(), shape.rend()});
  return {strides.rbegin(), strides.rend()};
}

Bytes byte_swapped(Bytes bytes, size_t width) {
  const uint64_t size = bytes.size();
  return width < 2 ? bytes : Bytes(std::make_shared<SwappedSource>(std::move(bytes), width), size);
}

Array joined_array(Shape shape, std::vector<Shard> shards) {
  if (shards.empty()) throw Damaged("a tensor has no shards");
  Dtype dtype = shards[0].array.dtype;
  const uint64_t size = size_in_bytes(dtype.width, shape);
  std::erase_if(shards, [](const Shard& shard) { return shard.array.bytes.empty(); });
  uint64_t covered = 0;
  for (const Shard& shard : shards) {
    check_fits(shard, shape);
    if (shard.array.dtype != dtype) throw Damaged("the shards of a tensor differ in their type");
    covered += shard.array.bytes.size();
    if (covered > size) throw Unsupported("the shards of a tensor overlap");
  }
  if (covered < size) throw Damaged("the shards of a tensor leave a hole");
  if (shards.size() < 2)
    return {std::move(dtype), std::move(shape), size > 0 ? shards[0].array.bytes : Bytes()};
  std::sort(shards.begin(), shards.end(),
            [](const Shard& left, const Shard& right) { return left.offsets < right.offsets; });
  Bytes bytes(std::make_shared<JoinedSource>(shape, std::move(shards)), size);
  return {std::move(dtype), std::move(shape), std::move(bytes)};
}

}  // namespace derail::formats
