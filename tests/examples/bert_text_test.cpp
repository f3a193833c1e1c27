#include <string>
#include <utility>

#include "bert/csv.hpp"
#include "bert/pretrained.hpp"
#include "bert/text_file.hpp"
#include "examples/bert_fixtures.hpp"

namespace examples::bert::text_test {

using namespace fixtures;
using namespace std::string_literals;
using Cases = std::vector<std::pair<std::string, std::string>>;

template <class Unit>
std::string bytes_of(const std::basic_string<Unit>& units, bool big_endian) {
  std::string bytes;
  for (const char32_t unit : units) {
    for (std::size_t k = 0; k < sizeof(Unit); ++k) {
      bytes += static_cast<char>(unit >> 8 * (big_endian ? sizeof(Unit) - 1 - k : k));
    }
  }
  return bytes;
}

std::vector<Strings> read_csv(const std::string& bytes) {
  const test::Scratch scratch;
  write_file(scratch / "data.csv", bytes);
  return read_columns(scratch / "data.csv", {"text", "label"});
}

TEST_CASE("WordPiece gives Hugging Face's ids under each of its settings", "[bert]") {
  const json stored = stored_facts().at("tokenizer");
  const Strings texts = stored.at("texts");
  REQUIRE(stored.at("cases").size() == 5);
  for (const json& setting : stored.at("cases")) {
    const ModelCopy model;
    const std::string file = setting.at("file");
    write_file(model / file, setting.at("content").dump());
    if (file == "tokenizer.json") std::filesystem::remove(model / "vocab.txt");
    const WordPiece tokenizer = open_pretrained(model.folder).tokenizer;
    for (std::size_t k = 0; k < texts.size(); ++k) {
      CAPTURE(setting.at("content").dump().substr(0, 100), texts[k]);
      CHECK(tokenizer.enclose(tokenizer.encode(texts[k]), 1000) == setting.at("ids").at(k).get<Ids>());
    }
  }
}

TEST_CASE("WordPiece cuts a long text off before [SEP], and refuses broken input", "[bert]") {
  const WordPiece tokenizer({"[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "b"});
  CHECK(tokenizer.enclose(tokenizer.encode("a b c a"), 5) == Ids{2, 5, 6, 1, 3});
  check_refused("byte 3 of the text is not valid UTF-8", [&] { tokenizer.encode("a \xE9"); });
  check_refused("the vocabulary has no '[UNK]'", [] { WordPiece(Strings{"[PAD]", "a"}); });
}

TEST_CASE("a text file reads the same however it was saved", "[bert]") {
  const test::Scratch scratch;
  const std::string clean = "caf\u00e9 one\n\n\u732b \U0001F600\n";
  const std::u16string narrow = u"caf\u00e9 one\r\n\r\n\u732b \U0001F600\r\n";
  const std::u32string wide = U"\uFEFFcaf\u00e9 one\n\n\u732b \U0001F600\n";
  Strings forms{clean, "\uFEFF" + clean, "caf\u00e9 one\r\r\u732b \U0001F600\r"};
  for (const bool big_endian : {false, true}) {
    forms.push_back(bytes_of(u"\uFEFF" + narrow, big_endian));
    forms.push_back(bytes_of(narrow, big_endian));
    forms.push_back(bytes_of(wide, big_endian));
  }
  for (const std::string& bytes : forms) {
    write_file(scratch / "text", bytes);
    CHECK(read_text(scratch / "text") == clean);
  }
}

TEST_CASE("what is no text file is refused with the line and the cause", "[bert]") {
  const test::Scratch scratch;
  const std::string path = scratch / "text";
  check_refused("No such file", [&] { read_text(path); });
  check_refused("is a folder", [&] { read_text(scratch / ""); });
  for (const auto& bad : Cases{{"one\r\ntwo\r\ncaf\xE9\r\n", "line 3: this is not valid UTF-8. It may be Windows-1252"},
                               {"one\n\xED\xA0\x80", "line 2: this is not valid UTF-8"},
                               {"\xFF\xFE\n\0x"s, "line 2: this is not valid UTF-16"},
                               {"\xFF\xFE\x3D\xD8x\0"s, "line 1: this is not valid UTF-16"},
                               {"one\ntwo\0three"s, "line 2: there is a zero byte"},
                               {"PK\3\4", "is a spreadsheet"}}) {
    write_file(path, bad.first);
    check_refused(bad.second, [&] { read_text(path); });
  }
  std::filesystem::resize_file(path, 1'000'000'001);
  check_refused("more than 1 GB", [&] { read_text(path); });
}

TEST_CASE("a CSV file reads the same however it was saved", "[bert]") {
  const std::vector<Strings> clean{{"a, b; c", "say \"hi\"\nagain", "5\" nail"}, {"x", "y", "x"}};
  for (const std::string& bytes : Strings{
           "text,label\n\"a, b; c\",x\n\"say \"\"hi\"\"\nagain\",y\n\"5\"\" nail\",x\n",
           "\uFEFF\"Text\";Label;\r\n\"a, b; c\";x;\r\n;;\r\n\r\n\"say \"\"hi\"\"\r\nagain\";y\r\n5\" nail;x;;",
           "\n\t\t\nlabel\tid\ttext\nx\t\ta, b; c\n  \ny\t2\t\"say \"\"hi\"\"\nagain\"\nx\t3\t5\" nail\n\n",
           "label , text\nx, \"a, b; c\" \ny, \"say \"\"hi\"\"\nagain\"\n x ,5\" nail\n",
           "\uFEFFtext,label\n\"a, b; c\",x\n\uFEFFtext,label\n\"say \"\"hi\"\"\nagain\",y\n5\" nail,x\n",
           ",text,label\n0,\"a, b; c\",x\n1,\"say \"\"hi\"\"\nagain\",y\n2,5\" nail,x\n",
           bytes_of(u"\uFEFFsep=|\r\ntext|label\r\na, b; c|x\r\n\"say \"\"hi\"\"\r\nagain\"|y\r\n5\" nail|x\r\n"s,
                    false),
       }) {
    CAPTURE(bytes);
    CHECK(read_csv(bytes) == clean);
  }
}

TEST_CASE("a broken CSV file is refused with the line and the cause", "[bert]") {
  const std::string start = "text,label\n\n\"two\nlines\",x\n";
  for (const auto& bad : Cases{
           {" \n", "is empty"},
           {"\nreview,label\n",
            "line 2: no column is named 'text'. The first row must name the columns, and has 'review', 'label'"},
           {std::string(59, 'a') + "\u732b,label\n", "and has '" + std::string(59, 'a') + "', 'label'"},
           {start + std::string(most_csv_fields, ','), "line 5: the row has more than 1000000 fields"},
           {"text,label,TEXT\n", "line 1: 2 columns are named 'text'"},
           {start + "a, b,x\n", "line 5: the row has 3 fields, expected 2"},
           {start + "a\n", "line 5: the row has 1 field, expected 2"},
           {start + "a,\n", "line 5: the column 'label' is empty"},
           {start + "\"a,x\nb,y\n", "line 5: a quote opens a field, and nothing closes it"},
           {start + "\"a,x\n\"b\",y\n", "line 5: a quoted field goes on after its closing quote on line 6"},
       }) {
    check_refused(bad.second, [&] { read_csv(bad.first); });
  }
}

}  // namespace examples::bert::text_test
