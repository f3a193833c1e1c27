#include "weft/io/npy.hpp"

#include <cstdint>
#include <limits>
#include <string>
#include <type_traits>
#include <vector>

#include "io/files.hpp"
#include "support/catch.hpp"
#include "weft/ops/creation.hpp"

namespace weft::npy_test {
using namespace test;

/// NumPy stored 0 to 23 as Stored, with the ends of an integer type's range first and last.
template <class Stored, class T>
void check_type(const FileFolder& folder, const std::string& code) {
  CAPTURE(code);
  std::vector<T> expected(24);
  for (int k = 0; k < 24; ++k) expected[k] = static_cast<T>(k);
  if constexpr (std::is_integral_v<Stored>) {
    expected[0] = T{std::numeric_limits<Stored>::min()};
    expected[23] = sizeof(Stored) == 8 ? std::numeric_limits<T>::max() : std::numeric_limits<Stored>::max();
  }
  for (const char* ending : {".npy", "-big-fortran.npy"}) {
    const Tensor<T> loaded = load_npy<T>(folder.put_stored(code + ending));
    CHECK((loaded.shape() == Shape{2, 3, 4} && loaded.strides() == Strides{12, 4, 1}));
    CHECK((loaded.to_vector() == expected));
    if (!std::is_same_v<Stored, T>) continue;
    save_npy(folder.path / "saved", loaded);
    CHECK(bytes_of(folder.path / "saved") == stored_file(code + ".npy"));
  }
}

TEST_CASE("NumPy's files of each type, byte order and memory order load exactly, and are saved byte for byte") {
  const FileFolder folder;
  check_type<f16, f16>(folder, "f2");
  check_type<f32, f32>(folder, "f4");
  check_type<f64, f64>(folder, "f8");
  check_type<bool, bool>(folder, "b1");
  check_type<std::int8_t, i32>(folder, "i1");
  check_type<std::int16_t, i32>(folder, "i2");
  check_type<i32, i32>(folder, "i4");
  check_type<i64, i64>(folder, "i8");
  check_type<u8, u8>(folder, "u1");
  check_type<std::uint16_t, i32>(folder, "u2");
  check_type<std::uint32_t, i64>(folder, "u4");
  check_type<std::uint64_t, i64>(folder, "u8");
  CHECK(values(load_npy<bool>(folder.put_stored("loose-bools.npy"))) == Values{0, 1, 1});
}

TEST_CASE("each version of .npy loads, and so do scalars, vectors and empty arrays") {
  const FileFolder folder;
  for (const char* name : {"version-2.npy", "version-3.npy"}) {
    save_npy(folder.path / "saved", load_npy(folder.put_stored(name)));
    CHECK(bytes_of(folder.path / "saved") == stored_file("f4.npy"));
  }
  const StateDict arrays{{"scalar.npy", tensor(7)}, {"vector.npy", tensor({1, 2, 3})}, {"empty.npy", zeros({0, 3})}};
  for (const auto& [name, array] : arrays) {
    const AnyTensor loaded = load_npy(folder.put_stored(name));
    CHECK((loaded.shape() == array.shape() && values(loaded.as<float>()) == values(array.as<float>())));
    save_npy(folder.path / "saved", array);
    CHECK(bytes_of(folder.path / "saved") == stored_file(name));
  }
}

TEST_CASE("save_npy takes any layout, and says what to do with what NumPy cannot hold") {
  const FileFolder folder;
  const fs::path file = folder.path / "saved";
  float columns[] = {1, 2, 3, 4};
  save_npy(file, from_blob(columns, {2, 2}, {1, 2}));
  CHECK(fails_naming("cast<float>", [&] { save_npy(file, ones<bf16>({2})); }));
  CHECK(fails_naming("undefined", [&] { save_npy(file, Tensor<float>()); }));
  CHECK(values(load_npy<float>(file)) == Values{1, 3, 2, 4});
  const OnDevice shapes_only(Device::meta());
  CHECK(fails_naming("meta device", [&] { save_npy(file, ones({2})); }));
}

TEST_CASE("an array of what weft cannot hold is named for what it is") {
  const FileFolder folder;
  const Metadata causes{{"complex", "complex numbers"},
                        {"text", "strings"},
                        {"bytes", "strings"},
                        {"dates", "dates"},
                        {"long", "long doubles"},
                        {"objects", "pickle"},
                        {"raw", "bfloat16"},
                        {"structured", "structured"},
                        {"huge-u8", "uint64 9223372036854775808"}};
  for (const auto& cause : causes) {
    CHECK(fails_naming(cause.second, [&] { load_npy(folder.put_stored(cause.first + ".npy")); }));
  }
  CHECK(fails_naming("cast<float>(load_npy<double>(path))", [&] { load_npy<float>(folder.put_stored("f8.npy")); }));
}

std::string npy_bytes(const std::string& header, const std::string& data) {
  const auto length = static_cast<std::uint32_t>(header.size());
  return std::string("\x93NUMPY\2\0", 8) + std::string(reinterpret_cast<const char*>(&length), 4) + header + data;
}

TEST_CASE("a .npy header may be unpadded, reordered, or as Python 2 and other writers spell it") {
  const FileFolder folder;
  for (const char* header : {R"({"shape":(1,2),"fortran_order":False,"descr":"u1"})",
                             "{u'descr': u'<u1', u'fortran_order': True, u'shape': (1L, 2L,), }  \n",
                             " {\n'descr' : '=u1' ,\t'fortran_order' : False , 'shape' : ( 1 , 2 ) }"}) {
    const Tensor<u8> loaded = load_npy<u8>(folder.put("array", npy_bytes(header, "\3\5")));
    CHECK((loaded.shape() == Shape{1, 2} && values(loaded) == Values{3, 5}));
  }
}

TEST_CASE("a damaged .npy file is refused before anything is allocated") {
  const FileFolder folder;
  const auto refuses = [&](const char* words, const std::string& bytes) {
    const fs::path file = folder.put("array.npy", bytes);
    reset_peak_memory();
    const std::string error = error_of([&] { load_npy(file); });
    INFO(error);
    CHECK((error.find(words) != std::string::npos && error.find("array.npy") != std::string::npos));
    CHECK(memory_stats().peak_bytes == memory_stats().live_bytes);
  };
  const auto with_shape = [](const std::string& shape) {
    return npy_bytes("{'descr': '|u1', 'fortran_order': False, 'shape': " + shape + "}", "x");
  };
  refuses("truncated", with_shape("(1000000000000,)"));
  refuses("too long", with_shape("(0,)"));
  refuses("several arrays", with_shape("(1,)") + with_shape("(1,)"));
  refuses("overflow", with_shape("(4294967296, 4294967296)"));
  refuses("below 2^63", with_shape("(99999999999999999999,)"));
  refuses("more than 12 axes", with_shape("(1,1,1,1,1,1,1,1,1,1,1,1,1)"));
  for (const char* shape : {"(-1,)", "(,)", "((1,),)"}) refuses("a size of 0 or more", with_shape(shape));
  refuses("expected ')'", with_shape("(1.0,)"));
  refuses("once each", with_shape("(1,), 'shape': (1,)"));
  refuses("expected the end", with_shape("(1,)}"));
  refuses("once each", npy_bytes("{'descr': '|u1', 'shape': ()}", "x"));
  refuses("True or False", npy_bytes("{'fortran_order': 1}", ""));
  refuses("the end of the string", npy_bytes("{'descr", ""));
  refuses("an unknown type ('<f3')", npy_bytes("{'descr': '<f3'}", ""));
  refuses("version 4.0", std::string("\x93NUMPY\4\0\0\0\0\0", 12));
  refuses("expected at most 1000000", std::string("\x93NUMPY\2\0\xFF\xFF\xFF\xFF", 12));
  refuses("not a .npy file", std::string(20, '\1'));
  const std::string whole = stored_file("vector.npy");
  for (std::size_t size = 0; size < whole.size(); ++size) refuses("truncated", whole.substr(0, size));
}

}  // namespace weft::npy_test
