#include "nvrtc/watched_compile.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>
#include <utility>

#include "base/scoped_value.hpp"
#include "os/files.hpp"
#include "os/linux/descriptor.hpp"
#include "os/linux/import_slots.hpp"
#include "os/linux/linker.hpp"

namespace kpk::nvrtc {
namespace {

/// The compile that is running. NVRTC may have threads of its own.
struct Watch {
  const Call& call;
  FileStates& files;
  Mutex mutex;
  WatchedCompile seen KPK_GUARDED_BY(mutex);
};
Watch* current_watch = nullptr;

enum class Use { kLook, kRead, kOther };

void note_use(const char* path, Use use) noexcept {
  if (current_watch == nullptr || path == nullptr) return;
  const int error = errno;
  const Lock lock(current_watch->mutex);
  WatchedCompile& seen = current_watch->seen;
  try {
    const auto [known, is_new] = seen.paths.try_emplace(path);
    if (is_new || (use == Use::kRead && !known->second.is_read))
      known->second = {current_watch->files.look(path, use == Use::kRead), use == Use::kRead};
    // What a pipe or a device gives cannot be read again.
    if (use == Use::kOther || known->second.state.kind == FileStamp::Kind::kOther) seen.unseen = path;
  } catch (const std::exception&) {
    seen.paths.clear();
    seen.unseen = "?";
  }
  errno = error;
}

/// Stands in for one function of the C library. All those have at most four arguments, none of them floating-point.
template <size_t Number>
struct StandIn {
  static inline intptr_t (*real)(intptr_t, intptr_t, intptr_t, intptr_t) = nullptr;
  static intptr_t call(intptr_t a, intptr_t b, intptr_t c, intptr_t d);
};

enum class Shape { kPathFirst, kPathSecond, kFopen, kOpen, kOpenAt, kUnseen };

constexpr auto kWatched = std::to_array<std::pair<const char*, Shape>>({
    {"fopen", Shape::kFopen},
    {"fopen64", Shape::kFopen},
    {"open", Shape::kOpen},
    {"open64", Shape::kOpen},
    {"openat", Shape::kOpenAt},
    {"__xstat", Shape::kPathSecond},
    {"__xstat64", Shape::kPathSecond},
    {"stat", Shape::kPathFirst},
    {"stat64", Shape::kPathFirst},
    {"access", Shape::kPathFirst},
    {"__lxstat", Shape::kPathSecond},
    {"lstat", Shape::kPathFirst},
    {"opendir", Shape::kUnseen},
    {"readlink", Shape::kUnseen},
    {"realpath", Shape::kUnseen},
});

template <size_t Number>
intptr_t StandIn<Number>::call(intptr_t a, intptr_t b, intptr_t c, intptr_t d) {
  const auto text = [](intptr_t argument) { return reinterpret_cast<const char*>(argument); };
  const auto by_flags = [](intptr_t flags) { return (flags & O_ACCMODE) == O_RDONLY ? Use::kRead : Use::kOther; };
  const Shape shape = kWatched[Number].second;
  if (shape == Shape::kPathFirst || shape == Shape::kPathSecond)
    note_use(text(shape == Shape::kPathFirst ? a : b), Use::kLook);
  if (shape == Shape::kFopen) note_use(text(a), text(b)[0] == 'r' ? Use::kRead : Use::kOther);
  if (shape == Shape::kOpen) note_use(text(a), by_flags(b));
  if (shape == Shape::kOpenAt) note_use(text(b), static_cast<int>(a) == AT_FDCWD ? by_flags(c) : Use::kOther);
  if (shape == Shape::kUnseen) note_use(text(a), Use::kOther);
  return real(a, b, c, d);
}

/// NVRTC finds its built-in headers beside itself, and uses the driver only for a cache of its own.
void* open_for_nvrtc(const char* name, int flags) {
  if (name == nullptr || current_watch == nullptr) return dlopen(name, flags);
  if (std::string_view(name).starts_with("libcuda.so")) return nullptr;
  void* const beside = dlopen(join_path(parent_path(current_watch->call.library), name).c_str(), flags);
  return beside != nullptr ? beside : dlopen(name, flags);
}

template <size_t... Numbers>
void rebind(const ImportSlot& slot, std::index_sequence<Numbers...> /*numbers*/) {
  const auto bind = [&](const char* name, auto& real, auto* stand_in) {
    if (std::strcmp(slot.symbol, name) != 0) return;
    real = reinterpret_cast<std::remove_reference_t<decltype(real)>>(slot.function());
    slot.set(reinterpret_cast<void*>(stand_in));
  };
  (bind(kWatched[Numbers].first, StandIn<Numbers>::real, StandIn<Numbers>::call), ...);
  if (std::strcmp(slot.symbol, "dlopen") == 0) slot.set(reinterpret_cast<void*>(open_for_nvrtc));
}

const SharedLibrary& watched_library(const std::string& path, const FileStamp& stamp) {
  static std::map<std::string, std::pair<FileStamp, SharedLibrary>> opened;
  if (!opened.contains(path)) {
    const SharedLibrary library(path.c_str());
    const void* const version = library.find("nvrtcVersion");
    if (version == nullptr || file_stamp(path) != stamp) fail(ErrorKind::kIo, path, " has changed, or is not NVRTC");
    visit_objects([&](const dl_phdr_info& object) {
      if (segment_holding(object, PT_LOAD, reinterpret_cast<uintptr_t>(version)) == nullptr) return false;
      visit_import_slots(object,
                         [](const ImportSlot& slot) { rebind(slot, std::make_index_sequence<kWatched.size()>()); });
      return true;
    });
    opened.emplace(path, std::pair(stamp, library));
  }
  if (opened.at(path).first != stamp) fail(ErrorKind::kIo, path, " has changed");
  return opened.at(path).second;
}

template <class... Arguments>
int invoke(const SharedLibrary& library, const std::string& name, Arguments... arguments) {
  constexpr int kInternalError = 11;
  void* const function = library.find(("nvrtc" + name).c_str());
  return function != nullptr ? reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) : kInternalError;
}

template <class Items, class Text>
std::vector<const char*> pointers_to(const Items& items, const Text& text) {
  std::vector<const char*> pointers;
  for (const auto& item : items) pointers.push_back(std::invoke(text, item).c_str());
  return pointers;
}

Answers ask_everything(const SharedLibrary& library, const Call& call, void* program) {
  const std::vector<const char*> options = pointers_to(call.options, std::identity());
  Answers answers{invoke(library, "CompileProgram", program, static_cast<int>(options.size()), options.data())};
  for (size_t i = 0; i < kOutputCount; ++i) {
    Answer& output = answers.outputs[i];
    size_t size = 0;
    output.result = invoke(library, cat("Get", kOutputNames[i], "Size"), program, &size);
    output.bytes.resize(size);
    if (size > 0) output.result = invoke(library, cat("Get", kOutputNames[i]), program, output.bytes.data());
  }
  const char* lowered = nullptr;
  for (const std::string& expression : call.expressions) {
    const int result = invoke(library, "GetLoweredName", program, expression.c_str(), &lowered);
    answers.lowered_names.push_back({result, result == kSuccess ? lowered : ""});
  }
  answers.for_other_expression = invoke(library, "GetLoweredName", program, "@", &lowered);
  answers.for_late_expression = invoke(library, "AddNameExpression", program, "@");
  return answers;
}

/// A recorded folder may be gone. No relative path then leads anywhere.
void enter_folder(const std::string& folder) {
  setenv("PWD", folder.c_str(), 1);
  for (const char* const variable : kNvrtcVariables) unsetenv(variable);
  if (chdir(folder.c_str()) == 0) return;
  const TemporaryDirectory gone;
  if (chdir(gone.path().c_str()) != 0) fail_errno("enter", gone.path());
}

}  // namespace

WatchedCompile compile_watched(const Call& call, const FileStamp& library, FileStates& files) {
  const SharedLibrary& opened = watched_library(call.library, library);
  enter_folder(call.folder);
  Watch watch{call, files};
  const ScopedValue watching(current_watch, &watch);

  void* program = nullptr;
  const std::vector<const char*> texts = pointers_to(call.headers, &Header::text);
  const std::vector<const char*> names = pointers_to(call.headers, &Header::name);
  int result = invoke(opened, "CreateProgram", &program, call.source.c_str(), call.name ? call.name->c_str() : nullptr,
                      static_cast<int>(texts.size()), texts.data(), names.data());
  for (size_t i = 0; i < call.expressions.size() && result == kSuccess; ++i)
    result = invoke(opened, "AddNameExpression", program, call.expressions[i].c_str());
  Answers answers = result == kSuccess ? ask_everything(opened, call, program) : Answers{result};
  invoke(opened, "DestroyProgram", &program);

  const Lock lock(watch.mutex);
  watch.seen.answers = std::move(answers);
  return std::move(watch.seen);
}

void link_folder(const std::string& folder, const std::string& link) {
  if (symlink(folder.c_str(), link.c_str()) != 0) fail_errno("create", link);
}

}  // namespace kpk::nvrtc
