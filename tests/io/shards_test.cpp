#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <set>
#include <string>

#include "io/files.hpp"
#include "support/catch.hpp"
#include "weft/ops/creation.hpp"

namespace weft::shards_test {
using namespace test;

constexpr const char* index_name = "model.safetensors.index.json";
constexpr const char* first_name = "model-00001-of-00002.safetensors";
constexpr const char* second_name = "model-00002-of-00002.safetensors";

struct Folder : FileFolder {
  void save(int value, Index last_size = 2) const {
    save_sharded_safetensors(index, {{"a", full({2}, value)}, {"b", full({last_size}, value)}}, 8);
  }
  /// An element of each shard.
  Values loaded() const {
    const StateDict tensors = map_safetensors(index);
    return {tensors.at("a").as<float>().data()[0], tensors.at("b").as<float>().data()[0]};
  }

  fs::path index = path / index_name;
};

TEST_CASE("shards from huggingface_hub load, also through the links of its cache") {
  const Folder folder;
  fs::create_directory(folder.path / "snapshot");
  for (const std::string name : {index_name, first_name, second_name}) {
    folder.put("blob-" + name + "-0", stored_file(name));
    fs::create_symlink("../blob-" + name + "-0", folder.path / "snapshot" / name);
  }
  const fs::path index = folder.path / "snapshot" / index_name;
  for (const StateDict& tensors : {load_safetensors(index), map_safetensors(index)}) {
    CHECK((tensors.size() == 3 && tensors.at("a").shape() == Shape{2, 3}));
    CHECK(values(tensors.at("a").as<float>()) == Values{0, 1, 2, 3, 4, 5});
    CHECK(values(tensors.at("b").as<i64>()) == Values{0, 1, 2});
    CHECK(values(tensors.at("c").as<bf16>()) == Values{1, 1});
  }
  CHECK(load_safetensors_metadata(index) == Metadata{{"note", "é"}, {"total_size", "52"}});

  save_sharded_safetensors(index, {{"x", ones({1})}, {"y", ones({1})}}, 4);
  CHECK(load_safetensors(index).contains("y"));
  for (const std::string name : {index_name, first_name, second_name}) {
    CHECK(bytes_of(folder.path / ("blob-" + name + "-0")) == stored_file(name));
  }
}

TEST_CASE("shards are filled up to their size, and named and listed as huggingface_hub does") {
  const Folder folder;
  save_sharded_safetensors(folder.index, {{"a", ones({100})}, {"b", ones({1})}, {"c", ones({2})}}, 12, {{"k", "v"}});
  CHECK(folder.names() == std::set<std::string>{index_name, first_name, second_name});
  CHECK(bytes_of(folder.index) == R"({
  "metadata": {
    "total_size": 412,
    "k": "v"
  },
  "weight_map": {
    "a": "model-00001-of-00002.safetensors",
    "b": "model-00002-of-00002.safetensors",
    "c": "model-00002-of-00002.safetensors"
  }
}
)");
  CHECK(load_safetensors_metadata(folder.path / second_name) == Metadata{{"k", "v"}});
  save_sharded_safetensors(folder.index, load_safetensors(folder.index), 1000, load_safetensors_metadata(folder.index));
  CHECK(folder.names() == std::set<std::string>{index_name, "model-00001-of-00001.safetensors"});
  CHECK(values(load_safetensors(folder.index).at("c").as<float>()) == Values{1, 1});
  save_sharded_safetensors(folder.index, {}, 1);
  CHECK((load_safetensors(folder.index).empty() && folder.files() == 1));
}

TEST_CASE("a sharded save that fails or is killed after its first shard leaves the old ones whole") {
  const Folder folder;
  folder.save(1);
  const auto before = folder.names();
  CHECK((with_small_disk(SIG_IGN, [&] { folder.save(2, 1000); }) == 0 && folder.names() == before));
  CHECK(WTERMSIG(with_small_disk([](int) { std::raise(SIGKILL); }, [&] { folder.save(2, 1000); })) == SIGKILL);
  CHECK(folder.loaded() == Values{1, 1});
  folder.save(3);
  CHECK(folder.loaded() == Values{3, 3});
  CHECK(bytes_of(folder.index).find(first_name) != std::string::npos);
  CHECK(!fs::exists(folder.path / "model-00001-of-00002.2.safetensors"));
}

TEST_CASE("a sharded save leaves alone the shards of an index that was renamed") {
  const Folder folder;
  const fs::path best = folder.path / "best.safetensors.index.json";
  folder.save(1);
  fs::rename(folder.index, best);
  CHECK(with_small_disk(SIG_IGN, [&] { folder.save(2, 1000); }) == 0);
  for (const int value : {3, 4}) folder.save(value);
  CHECK((folder.loaded() == Values{4, 4} && folder.files() == 6));
  fs::rename(best, folder.index);
  CHECK(folder.loaded() == Values{1, 1});
}

TEST_CASE("new shards get the permissions of the old ones") {
  const Folder folder;
  folder.save(1);
  for (const std::string& name : folder.names()) fs::permissions(folder.path / name, fs::perms(0600));
  folder.save(2);
  for (const std::string& name : folder.names()) CHECK(fs::status(folder.path / name).permissions() == fs::perms(0600));
}

TEST_CASE("a load never gives a mix of shards while two processes save them") {
  const Folder folder;
  folder.save(0);
  pid_t savers[2];
  for (int saver = 0; saver < 2; ++saver) {
    if ((savers[saver] = fork()) != 0) continue;
    const auto save_often = [&] {
      for (int k = 0; k < 10; ++k) folder.save(100 * (saver + 1) + k);
    };
    _exit(error_of(save_often) == "no error" ? 0 : 1);
  }
  int mixes = 0, failed_saves = 0;
  for (const pid_t saver : savers) {
    int status = -1;
    while (waitpid(saver, &status, WNOHANG) == 0) {
      error_of([&] {
        const Values got = folder.loaded();
        mixes += got[0] != got[1];
      });
    }
    failed_saves += status != 0;
  }
  CHECK((mixes == 0 && failed_saves == 0));
  CHECK((folder.loaded() == Values{109, 109} || folder.loaded() == Values{209, 209}));
  CHECK(folder.names() == std::set<std::string>{index_name, first_name, second_name});
}

TEST_CASE("a sharded save refuses what would not load as it was meant, and removes only its own shards") {
  const Folder folder;
  const StateDict tensors{{"a", ones({1})}};
  CHECK(fails_naming("ends in .safetensors.index.json", [&] { save_sharded_safetensors(folder.path, tensors, 1); }));
  CHECK(fails_naming("'max_shard_bytes' is 0", [&] { save_sharded_safetensors(folder.index, tensors, 0); }));
  folder.put(index_name, "{}");
  CHECK(fails_naming("remove it first", [&] { folder.save(1); }));
  folder.put(index_name, R"({"weight_map": {"a": "model-base.safetensors"}})");
  save_safetensors(folder.path / "model-base.safetensors", tensors);
  folder.save(1);
  CHECK(fs::exists(folder.path / "model-base.safetensors"));
  save_safetensors(folder.path / "model.safetensors", tensors);
  CHECK(fails_naming("in place of the shards", [&] { folder.save(2); }));
  CHECK(folder.loaded() == Values{1, 1});
}

TEST_CASE("an index is read strictly, within its limits and its folder") {
  const Folder folder;
  fs::create_directory(folder.path / "sub");
  save_safetensors(folder.path / "one", {{"a", full({1}, 1)}, {"b", full({1}, 1)}});
  save_safetensors(folder.path / "sub/two", {{"b", full({1}, 2)}});
  folder.put(index_name,
             "\xEF\xBB\xBF{\r\n"
             R"("other": [-0.5e+3, {"k": [null, true, NaN]}], "metadata": {"sizes": [1, 2]},
                            "weight_map": {"a": "./one", "b": "sub//two"}})");
  CHECK(folder.loaded() == Values{1, 2});
  CHECK(load_safetensors_metadata(folder.index) == Metadata{{"sizes", "[1, 2]"}});

  const auto refuses = [&](const char* words, const std::string& members) {
    folder.put(index_name, "{" + members + "}");
    reset_peak_memory();
    const std::string error = error_of([&] { load_safetensors(folder.index); });
    INFO(error);
    CHECK((error.find(words) != std::string::npos && memory_stats().peak_bytes == memory_stats().live_bytes));
  };
  const auto listing = [](const std::string& b) { return R"("weight_map": {"a": "one", "b": ")" + b + "\"}"; };
  for (const char* outside : {"../one", "sub/../one", "..", ".", "", R"(one\u0000)"}) {
    refuses("inside the index's folder", listing(outside));
  }
  refuses("inside the index's folder", listing(folder.path / "one"));
  refuses("three' cannot be opened", listing("three"));
  folder.put("pointer", "version lfs/spec/v1\n");
  refuses("pointer' is a Git LFS pointer", listing("pointer"));
  refuses("does not list 'b'", R"("weight_map": {"a": "one"})");
  refuses("puts 'c' in 'one', which lacks it", R"("weight_map": {"a": "one", "b": "one", "c": "one"})");
  refuses("names 'a' twice", R"("weight_map": {"a": "one", "a": "one"})");
  refuses("names 'weight_map' twice", R"("weight_map": {}, "weight_map": {})");
  refuses("a string", R"("weight_map": {"a": 1})");
  refuses("at most 64 levels", R"("other": )" + std::string(100'000, '['));
  for (const char* number : {"-", "1.", "1e", "01", "nul"})
    refuses("damaged index", R"("other": )" + std::string(number));
  std::string many = R"("weight_map": {"a": "one")";
  for (int k = 0; k < 99'999; ++k) many += ",\"" + std::to_string(k) + "\":\"" + std::to_string(k) + '"';
  refuses("too many shards", many + "}");
  fs::resize_file(folder.index, 100'000'001);
  CHECK(fails_naming("at most 100000000", [&] { load_safetensors(folder.index); }));
}

}  // namespace weft::shards_test
