#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <string_view>

#include "weft/io/file.hpp"
#include "weft/io/stored_elements.hpp"

namespace weft::detail {

/// A file's pages, which last as long as any tensor that lies in them.
template <class Lazy = void>
class Mapping final : public Counted {
 public:
  explicit Mapping(const InputFile& file) : pages_(static_cast<std::byte*>(file.map())), bytes_(file.size()) {}
  ~Mapping() override { ::munmap(pages_, static_cast<std::size_t>(bytes_)); }

  /// Whether `stored` can be used where they lie. Kernels need no more alignment than an element's, and no padding.
  static bool can_hold(const StoredElements<Lazy>& stored) {
    const StoredType& type = stored.type;
    return type.bytes == size_of(type.dtype) && stored.start % type.bytes == 0 && stored.bytes() != 0;
  }

  /// Ask for each part of the file only once, as a tensor takes it that no other has its memory.
  Ref<Body> tensor(const InputFile& file, std::string_view name, const StoredElements<Lazy>& stored) {
    stored.check_values(file, name, pages_ + stored.start);
    Ref<Body> result(new Body);
    result->storage = Ref<Storage>(new Part(*this, stored));
    result->shape = stored.shape;
    result->strides = dense_strides(LayoutKind::contiguous, stored.shape);
    result->dtype = stored.type.dtype;
    return result;
  }

 private:
  struct Part final : Storage {
    Part(Mapping& whole, const StoredElements<Lazy>& stored)
        : Storage(whole.pages_ + stored.start, static_cast<std::size_t>(stored.bytes())),
          mapping(Ref<Mapping>::share(&whole)) {
      unshared_ = true;
    }

    Ref<Mapping> mapping;
  };

  std::byte* pages_;
  Index bytes_;
};

}  // namespace weft::detail
