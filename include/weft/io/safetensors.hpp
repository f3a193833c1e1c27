#pragma once

#include <string_view>

#include "weft/io/safetensors/index.hpp"
#include "weft/io/safetensors/reader.hpp"
#include "weft/io/safetensors/shard_writer.hpp"
#include "weft/io/safetensors/writer.hpp"
#include "weft/nn/load_state_dict.hpp"

namespace weft {
namespace detail {

template <class Dict, class Notes = Metadata>
Dict read_safetensors(std::string_view op, const FileName& path, Reading reading) {
  if (names_an_index<Once<Dict>>(op, path)) return ShardIndex<Notes>(op, path).template tensors<Dict>(reading);
  return SafetensorsReader<Notes>(op, path).template tensors<Dict>(reading);
}

}  // namespace detail

/// Stores a module, or any map of names to tensors. Whatever happens, the file at `path` is wholly old or wholly new.
template <class M = StateDict, class Notes = Metadata>
void save_safetensors(const detail::FileName& path, const M& tensors, const Notes& metadata = {}) {
  detail::write_safetensors("save_safetensors", path, detail::list_state(tensors), metadata);
}

/// The same in several files beside `index`, which is a path such as "model.safetensors.index.json". Each has at most
/// `max_shard_bytes` of elements, or else one tensor. Whatever happens, what `index` loads is wholly old or wholly new.
template <class M = StateDict, class Notes = Metadata>
void save_sharded_safetensors(const detail::FileName& index, const M& tensors, Index max_shard_bytes,
                              const Notes& metadata = {}) {
  detail::ShardWriter<StateDict, Notes>(index, detail::list_state(tensors), max_shard_bytes, metadata).write();
}

/// The tensors in a file, or in the shards of an index such as "model.safetensors.index.json". Each is contiguous, has
/// memory of its own, and is widened if weft lacks its type. For a module:
/// `load_state_dict(module, load_safetensors(path))`.
template <class Dict = StateDict>
Dict load_safetensors(const detail::FileName& path) {
  return detail::read_safetensors<Dict>("load_safetensors", path, detail::Reading::copied);
}

/// The same without a copy: the tensors lie in the files' pages, which are read as they are used. Writing to a tensor
/// never changes a file. While they live, a file may be replaced or removed, but not rewritten in place.
template <class Dict = StateDict>
Dict map_safetensors(const detail::FileName& path) {
  return detail::read_safetensors<Dict>("map_safetensors", path, detail::Reading::mapped);
}

/// The metadata of a file or an index, without reading its tensors.
template <class Notes = Metadata>
Notes load_safetensors_metadata(const detail::FileName& path) {
  constexpr std::string_view op = "load_safetensors_metadata";
  if (detail::names_an_index<detail::Once<Notes>>(op, path)) return detail::ShardIndex<Notes>(op, path).metadata;
  return detail::SafetensorsReader<Notes>(op, path).metadata;
}

}  // namespace weft
