#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace examples {

/// A file of a model, such as "config.json". The model is a folder, or else a name on the Hugging Face hub, such as
/// "google-bert/bert-base-uncased", whose files are downloaded once into the cache that the hub's Python client uses.
/// Throws if the file cannot be had, and then leaves no part of it behind. docs/bert.md lists the HF_* variables.
std::filesystem::path model_file(const std::string& folder_or_name, const std::string& file);

/// The same for a file that a model need not have. A download that fails still throws.
std::optional<std::filesystem::path> optional_model_file(const std::string& folder_or_name, const std::string& file);

}  // namespace examples
