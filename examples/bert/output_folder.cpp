#include "bert/output_folder.hpp"

#include <unistd.h>

#include "common/files.hpp"
#include "common/messages.hpp"

namespace examples::bert {

namespace fs = std::filesystem;

void prepare_model_folder(const fs::path& folder, bool overwrite) {
  prepare_output_folder(folder);
  const auto check = [&](const char* name) {
    if (overwrite || !fs::exists(folder / name)) return;
    fail(folder, " already has a ", name, ". Choose another --out, or give --overwrite.");
  };
  for (const char* name : {"model.safetensors", "config.json"}) check(name);
  for (const char* name : tokenizer_files) check(name);
}

void save_model(const fs::path& folder, const Pretrained& origin, const std::vector<std::string>& labels,
                const std::function<void(const fs::path&)>& write_weights) {
  auto files = origin.files;
  files["config.json"] = config_with_head(origin, labels);
  const fs::path staging = folder / text(".weft-", getpid(), ".partial");
  try {
    fs::create_directories(staging);
    for (const auto& [name, content] : files) write_file(staging / name, content);
    write_weights(staging / "model.safetensors");
    for (const char* name : tokenizer_files) {
      if (!files.contains(name)) fs::remove(folder / name);  // it would speak for the model that was here before
    }
    for (const auto& file : files) fs::rename(staging / file.first, folder / file.first);
    fs::rename(staging / "model.safetensors", folder / "model.safetensors");
    fs::remove(staging);
  } catch (...) {
    std::error_code ignored;
    fs::remove_all(staging, ignored);
    throw;
  }
}

}  // namespace examples::bert
