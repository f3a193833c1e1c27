#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "bert/pretrained.hpp"

namespace examples::bert {

/// Finds out before the work whether a model can be saved in `folder`.
void prepare_model_folder(const std::filesystem::path& folder, bool overwrite);

/// Saves a model as transformers does. `labels` are a classifier's, and `write_weights` gets the path of their file.
/// The files appear only when all of them are whole.
void save_model(const std::filesystem::path& folder, const Pretrained& origin, const std::vector<std::string>& labels,
                const std::function<void(const std::filesystem::path&)>& write_weights);

}  // namespace examples::bert
