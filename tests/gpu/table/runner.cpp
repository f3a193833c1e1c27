// The op table on Device::cuda() and on the meta device, against the CPU. It is linked with the rows of tests/ops/table
// in place of their own runner. WEFT_TABLE_ROWS keeps it to some families and rows, as in "norm,matmul".

#include <stdexcept>
#include <string>

#include "ops/table/evaluate.hpp"
#include "weft/gpu/math_settings.hpp"
#include "weft/tensor/jvp.hpp"

namespace weft::table {
namespace {

/// One way to call a row.
struct Variant {
  std::string_view name;
  Function function;
  DType real;
  /// The inputs' layouts, as for prepared().
  std::size_t mix;
  LayoutKind gradient;
};

std::vector<Variant> variants_for(const Row& row, const Case& sizes) {
  constexpr LayoutKind first = LayoutKind::contiguous, last = LayoutKind::channels_last;
  std::size_t mixes = 1;
  for (std::size_t k = 0; k < row.inputs.size(); ++k) mixes *= 3;
  const std::size_t all_last = (mixes - 1) / 2;
  std::vector<Variant> variants{{"contiguous floats", row.on_contiguous, DType::f32, 0, first},
                                {"channels-last floats", row.on_channels_last, DType::f32, all_last, last}};
  if (sizes.name == "large") return variants;
  variants.push_back({"contiguous floats", row.on_contiguous, DType::f32, 0, last});
  variants.push_back({"channels-last floats", row.on_channels_last, DType::f32, all_last, first});
  variants.push_back({"strided doubles", row.on_doubles, DType::f64, mixes - 1, first});
  for (std::size_t mix = 0; mix < mixes && sizes.name == "small"; mix += 1 + mixes / 28 * 3) {
    variants.push_back({"doubles", row.on_doubles, DType::f64, mix, mix % 2 == 0 ? first : last});
    variants.push_back({"strided floats", row.on_strided, DType::f32, mix, mix % 2 == 0 ? last : first});
  }
  return variants;
}

/// Ends the checks of a row: after one fault, the rest would only repeat it.
[[noreturn]] void reject(std::initializer_list<detail::Piece> message) {
  throw std::runtime_error(detail::concat(message));
}

std::string geometry(const AnyTensor& x) {
  return detail::concat({x.dtype(), " ", x.shape(), " ", x.layout(), " with strides ", x.strides()});
}

void expect_geometry(const Tensors& got, const Tensors& want, Device device) {
  if (got.size() != want.size()) reject({got.size(), " results instead of ", want.size()});
  for (std::size_t k = 0; k < got.size(); ++k) {
    if (got[k].device() != device) reject({"result ", k, " is on ", got[k].device()});
    if (geometry(got[k]) != geometry(want[k]))
      reject({"result ", k, " is ", geometry(got[k]), " instead of ", geometry(want[k])});
  }
}

void expect_values(const Tensors& got, const Tensors& want, double tolerance) {
  for (std::size_t k = 0; k < got.size(); ++k) {
    const std::string fault = difference(got[k], want.at(k), tolerance);
    if (!fault.empty()) reject({"result ", k, " (outputs, then gradients): ", fault});
  }
}

bool refuses(const auto& action) {
  try {
    action();
  } catch (const Error&) {
    return true;
  }
  return false;
}

/// The tangents of the outputs, their gradients as recorded ops make them, and the gradients of those.
Tensors higher_derivatives(const Row& row, const Tensors& inputs) {
  const auto noise_like = [](const Tensors& tensors, std::uint64_t seed) {
    Tensors result;
    for (const AnyTensor& x : tensors)
      result.push_back(placed(noise(x.shape(), seed++), DType::f64, LayoutKind::contiguous, x.device()));
    return result;
  };
  const auto with_primals = [&](const Doubles& primals) {
    Tensors all = inputs;
    for (std::size_t k = 0, next = 0; k < all.size(); ++k) {
      if (all[k].requires_grad()) all[k] = primals[next++];
    }
    return doubles_among(row.on_doubles(all));
  };
  Tensors primals = inputs;
  std::erase_if(primals, [](const AnyTensor& x) { return !x.requires_grad(); });
  const Doubles tangents = jvp(with_primals, doubles_among(primals), doubles_among(noise_like(primals, 10))).second;
  const Tensors outputs = row.on_doubles(inputs);
  const Tensors first = gradients(outputs, noise_like(outputs, 20), inputs, true);
  const Tensors second = gradients(first, noise_like(first, 30), inputs, false);
  Tensors results(tangents.begin(), tangents.end());
  for (const Tensors& order : {first, second}) results.insert(results.end(), order.begin(), order.end());
  return results;
}

/// One case of one row. `doing` says where it has got to.
struct Trial {
  Trial(const Row& tried, const Case& chosen) : row(tried), sizes(chosen) {
    for (const Input& input : row.inputs) inputs.push_back(sizes.make(input, inputs.size()));
    refused = refuses([&] { exact = in_doubles(Device::cpu()); });
  }

  Tensors in_doubles(Device device) const {
    return evaluate(row.on_doubles, prepared(row, inputs, DType::f64, 0, device), LayoutKind::contiguous);
  }
  Tensors inputs_for(const Variant& variant, Device device) {
    doing = detail::concat({variant.name, " in mix ", variant.mix, ", gradient ", variant.gradient});
    return prepared(row, inputs, variant.real, variant.mix, device);
  }

  void on_meta() {
    if (refused) return;
    for (const Variant& variant : variants_for(row, sizes)) {
      const auto forward = [&](Device device) { return variant.function(inputs_for(variant, device)); };
      if (row.needs_no_values) {
        expect_geometry(forward(Device::meta()), forward(Device::cpu()), Device::meta());
      } else if (sizes.name == "small" && !refuses([&] { forward(Device::meta()); })) {
        reject({"it made up a size that depends on values"});
      }
    }
  }

  void on_gpu() {
    const Device gpu = Device::cuda();
    if (refused) {
      const bool at_once = refuses([&] { in_doubles(gpu); }), later = refuses([&] { synchronize(gpu); });
      if (!at_once && !later) reject({"it took what the CPU refuses"});
      return;
    }
    for (const Variant& variant : variants_for(row, sizes)) {
      const auto run = [&](Device device) {
        return evaluate(variant.function, inputs_for(variant, device), variant.gradient);
      };
      const Tensors got = run(gpu);
      expect_geometry(got, run(Device::cpu()), gpu);
      expect_values(got, exact, variant.real == DType::f32 ? row.tolerance : 1e-10);
    }
    if (sizes.name == "small") derivatives(gpu);
    synchronize(gpu);
  }

  void derivatives(Device gpu) {
    const auto compare = [&](const auto& run) { expect_values(run(gpu), run(Device::cpu()), 1e-9); };
    bool any = false;
    for (std::size_t alone = 0; alone < inputs.size(); ++alone) {
      if (!differentiated(row, alone)) continue;
      any = true;
      doing = detail::concat({"only input ", alone, " requires grad"});
      compare([&](Device device) {
        Tensors given = prepared(row, inputs, DType::f64, 0, device);
        for (std::size_t k = 0; k < given.size(); ++k) given[k] = k == alone ? given[k] : given[k].detach();
        return evaluate(row.on_doubles, given, LayoutKind::contiguous);
      });
    }
    if (!any || has(row, Values::whole)) return;
    doing = "tangents, then recorded gradients, then second derivatives";
    compare([&](Device device) { return higher_derivatives(row, prepared(row, inputs, DType::f64, 0, device)); });
  }

  const Row& row;
  const Case& sizes;
  Tensors inputs, exact;
  bool refused = false;
  std::string doing;
};

/// The first thing that is wrong with a row, or nothing.
std::string first_fault(const Row& row, void (Trial::*check)()) {
  for (const Case& sizes : fixed_cases(row)) {
    Trial trial(row, sizes);
    try {
      (trial.*check)();
    } catch (const std::runtime_error& error) {
      refuses([] { synchronize(Device::cuda()); });  // so that the next row does not get this one's deferred fault
      std::string shapes;
      for (const AnyTensor& input : trial.inputs) shapes += to_string(input.shape());
      return detail::concat({"case ", sizes.name, " on ", shapes, ", ", trial.doing, ":\n", error.what()});
    }
  }
  return {};
}

bool is_chosen(std::string_view name) {
  const std::string chosen = setting("WEFT_TABLE_ROWS");
  return chosen.empty() || (',' + chosen + ',').find(detail::concat({",", name, ","})) != std::string::npos;
}

}  // namespace

void check_table(std::string_view family, const std::vector<Row>& rows) {
  set_cuda_math({.tf32_convolution = false});
  for (const Row& row : rows) {
    if (!is_chosen(family) && !is_chosen(row.name)) continue;
    for (const auto& [device, check] : {std::pair("meta", &Trial::on_meta), std::pair("cuda", &Trial::on_gpu)}) {
      const std::string fault = first_fault(row, check);
      INFO("'" << row.name << "' on " << device << ", " << fault);
      CHECK(fault.empty());
    }
  }
}

}  // namespace weft::table
