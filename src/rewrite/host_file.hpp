// A file that holds fatbins, and how to write it again with other fatbins in their places.
#pragma once

#include <map>
#include <memory>

#include "package/embedded.hpp"
#include "rewrite/splice.hpp"

namespace kpk {

/// One fatbin in a file.
struct Site {
  enum class Role {
    kModule,
    kLink,         ///< What a device link has made of pieces.
    kPiece,        ///< Relocatable code that a device link has yet to read.
    kLinkedPiece,  ///< The same in a finished file, which keeps it only as the way to other GPUs.
  };

  std::string_view fatbin;
  Role role = Role::kModule;
  /// Whether every reference to it is known, so that it may move. If not, a replacement must have the same size.
  bool can_move = false;
  std::string_view member;  ///< Of a static library.
};

/// By the first byte of the fatbin that each replaces.
using Replacements = std::map<const char*, Chunks>;

/// Its views point into the file, which it keeps alive. Every function throws if the file is damaged.
class HostFile {
 public:
  /// Takes a fatbin, an ELF or PE file or a static library. In any other file no fatbin can move.
  static std::unique_ptr<HostFile> open(const SharedBytes& file);
  virtual ~HostFile() = default;

  const SharedBytes& file() const { return file_; }
  const std::vector<Site>& sites() const { return sites_; }
  /// The packages and PTX among its data, which cannot be rewritten.
  const std::vector<Embedded>& other_code() const { return other_code_; }
  /// A rewritten file has no signature.
  virtual bool is_signed() const { return false; }

  /// Whether data follows its own contents, which the program may find by its place. In an ELF file nothing can then
  /// move. Windows programs count from the end of their sections, so there the data moves with that.
  bool has_appended_data() const;

  /// Throws also if the result would pass a limit of the file's format.
  virtual Chunks rewrite(const Replacements& replacements) const;

 protected:
  /// The fatbins of a section that can move, laid out anew.
  struct Layout {
    Chunks bytes;
    std::map<uint64_t, uint64_t> offsets;  ///< From the old to the new, within the section.
    bool leaves_some = false;              ///< The section has other fatbins too, which stay where they are.
  };

  explicit HostFile(SharedBytes file) : file_(std::move(file)) {}

  void add_sites(std::string_view section, Site::Role role, bool can_move);
  void add_embedded();
  /// Empty if none of them is replaced.
  std::optional<Layout> lay_out(std::string_view section, const Replacements& replacements) const;
  /// Overwrites the section's fatbins that can move with zeros, so that nobody takes the old code for the new.
  void blank_moved(std::string_view section, Splice& splice) const;
  std::vector<const Site*> sites_in(std::string_view section) const;
  uint64_t offset_of(std::string_view part) const { return offset_in(file_.view, part); }

  /// Makes the replacements of the fatbins that can move.
  virtual void move_fatbins(const Replacements& /*replacements*/, Splice& /*splice*/) const {}
  virtual void remove_signature(Splice& /*splice*/) const {}

  std::vector<Site> sites_;
  std::vector<Embedded> other_code_;

 private:
  SharedBytes file_;
};

// What open() chooses among.
std::unique_ptr<HostFile> open_linked_elf(const SharedBytes& file);
std::unique_ptr<HostFile> open_elf_object(const SharedBytes& file);
std::unique_ptr<HostFile> open_pe_image(const SharedBytes& file);
std::unique_ptr<HostFile> open_static_library(const SharedBytes& file);

}  // namespace kpk
