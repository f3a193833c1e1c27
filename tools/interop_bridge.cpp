// The shared library through which tools/check_interop.py calls weft. Each function gives "", or an error's message.

#include <cstdint>
#include <exception>
#include <string>

#include "weft/io/dlpack.hpp"
#include "weft/io/npy.hpp"
#include "weft/io/safetensors.hpp"

namespace {

using namespace weft;

StateDict held;

const char* outcome_of(const auto& action) {
  static std::string message;
  try {
    action();
    return "";
  } catch (const std::exception& error) {
    return (message = error.what()).c_str();
  }
}

}  // namespace

extern "C" {

const char* clear() {
  return outcome_of([] { held.clear(); });
}
const char* fill(const char* name, std::int64_t value) {
  return outcome_of([&] { held.at(name).as<float, strided>().fill_(value); });
}

const char* take(const char* name, DLManagedTensor* managed) {
  return outcome_of([&] { held[name] = from_dlpack(managed); });
}
const char* give(const char* name, DLManagedTensor** managed) {
  return outcome_of([&] { *managed = to_dlpack(held.at(name)); });
}
#ifdef DLPACK_FLAG_BITMASK_READ_ONLY
const char* take_versioned(const char* name, DLManagedTensorVersioned* managed) {
  return outcome_of([&] { held[name] = from_dlpack(managed); });
}
const char* give_versioned(const char* name, DLManagedTensorVersioned** managed) {
  return outcome_of([&] { *managed = to_dlpack_versioned(held.at(name)); });
}
#endif

const char* read_npy(const char* name, const char* path) {
  return outcome_of([&] { held[name] = load_npy(path); });
}
const char* write_npy(const char* name, const char* path) {
  return outcome_of([&] { save_npy(path, held.at(name)); });
}
const char* read_weights(const char* path) {
  return outcome_of([&] { held = load_safetensors(path); });
}
const char* map_weights(const char* path) {
  return outcome_of([&] { held = map_safetensors(path); });
}
const char* write_weights(const char* path) {
  return outcome_of([&] { save_safetensors(path, held); });
}
const char* write_shards(const char* index, std::int64_t max_shard_bytes) {
  return outcome_of([&] { save_sharded_safetensors(index, held, max_shard_bytes); });
}
}
